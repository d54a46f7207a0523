"""A hardware encoder, with software to take over if it fails in mid-recording."""

from collections.abc import Callable, Sequence

from recorder.encode import nal
from recorder.encode.base import Encoder
from recorder.errors import OutputError
from recorder.media.frame import Picture
from recorder.media.packet import Packet


class FailoverEncoder(Encoder):
    """Each keyframe carries its header, so that a stream or a replay survives the change."""

    def __init__(
        self,
        hardware: Encoder,
        open_software: Callable[[], Encoder],
        on_change: Callable[[str, str], None],
    ) -> None:
        """`on_change` gets the new encoder's name, and the cause."""
        track = hardware.track._replace(header_may_change=True)
        super().__init__(hardware.name, track, hardware.settings)
        self._open_software, self._on_change = open_software, on_change
        self._at_work, self._has_failed = hardware, False

    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]:
        return self.encode_lanes(picture, [keyframe])[0]

    def encode_lanes(self, picture: Picture, keyframes: Sequence[bool]) -> list[list[Packet]]:
        if not self._has_failed:
            try:
                return self._encode(picture, keyframes)
            except OutputError as error:
                self._hand_over(str(error))
            picture, keyframes = picture._replace(damage=None), [True] * len(keyframes)
        return self._encode(picture, keyframes)

    def _encode(self, picture: Picture, keyframes: Sequence[bool]) -> list[list[Packet]]:
        lanes = self._at_work.encode_lanes(picture, keyframes)
        self.name = self._at_work.name
        return [[self._with_header(packet) for packet in lane] for lane in lanes]

    def _hand_over(self, cause: str) -> None:
        self._at_work.close()
        self._at_work, self._has_failed = self._open_software(), True
        self.name = self._at_work.name
        self._on_change(self.name, cause)

    def _with_header(self, packet: Packet) -> Packet:
        header = self._at_work.track.header
        # An AV1 keyframe has its sequence header already.
        if packet.keyframe and self.track.codec in nal.NAL_CODECS:
            packet = packet._replace(data=header + packet.data)
        return packet._replace(header=header) if self._has_failed else packet

    def add_threads(self) -> None:
        self._at_work.add_threads()

    def close(self) -> list[Packet]:
        return self._at_work.close()
