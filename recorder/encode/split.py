"""Two encoders, so that a stream's ceiling on the bit rate spares the file beside it."""

from collections.abc import Sequence

from recorder.encode.base import Encoder
from recorder.media.frame import Picture
from recorder.media.packet import Packet


class SplitEncoder(Encoder):
    """The last lane is the stream's."""

    def __init__(self, main: Encoder, for_stream: Encoder) -> None:
        super().__init__(main.name, main.track, main.settings)
        self._main, self._for_stream = main, for_stream

    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]:
        return self._main.encode(picture, keyframe)

    def encode_lanes(self, picture: Picture, keyframes: Sequence[bool]) -> list[list[Packet]]:
        lanes = self._main.encode_lanes(picture, keyframes[:-1]) if keyframes[:-1] else []
        self.name = self._main.name
        return [*lanes, self._for_stream.encode(picture, keyframes[-1])]

    def add_threads(self) -> None:
        self._main.add_threads()
        self._for_stream.add_threads()

    def close(self) -> list[Packet]:
        self._for_stream.close()
        return self._main.close()
