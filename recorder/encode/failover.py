"""A hardware encoder, with software to take over if it fails in mid-recording."""

from collections.abc import Callable

from recorder.encode import nal
from recorder.encode.base import Encoder
from recorder.errors import OutputError
from recorder.media.frame import Picture
from recorder.media.packet import Packet


class FailoverEncoder(Encoder):
    """Encodes in hardware until that fails, and then in software.

    Each keyframe carries its header, so that a stream or a replay survives the change.
    """

    def __init__(
        self,
        hardware: Encoder,
        open_software: Callable[[], Encoder],
        on_change: Callable[[str, str], None],
    ) -> None:
        """Begins with `hardware`. `on_change` gets the next encoder's name, and the cause."""
        track = hardware.track._replace(header_may_change=True)
        super().__init__(hardware.name, track, hardware.settings)
        self._open_software, self._on_change = open_software, on_change
        self._at_work, self._has_failed = hardware, False

    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]:
        try:
            packets = self._at_work.encode(picture, keyframe)
        except OutputError as error:
            if self._has_failed:
                raise
            self._hand_over(str(error))
            return self.encode(picture._replace(damage=None), keyframe=True)
        self.name = self._at_work.name
        return [self._with_header(packet) for packet in packets]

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
