"""`screen`: our own H.264 encoder, whose cost follows the change. The work is in native/h264."""

from recorder import _native
from recorder.encode.base import Encoder, EncoderSettings
from recorder.encode.h264_header import level_of, read_header
from recorder.encode.h264_levels import max_frame_bytes
from recorder.media.frame import SAME_PIXELS, Bytes, Picture
from recorder.media.packet import Packet, VideoTrack

# Text that stays still is never coded again, so the keyframe gets a finer quantiser.
_KEYFRAME_BONUS = 5


class ScreenEncoder(Encoder):
    """Encodes only what has changed. It writes under x264's header, so the two can take turns."""

    is_cheap = True

    def __init__(self, name: str, track: VideoTrack, settings: EncoderSettings) -> None:
        super().__init__(name, track, settings)
        self.changed = self.unexplained = 0  # macroblocks of the last frame; see `is_film_like`
        self.max_frame_bytes = max_frame_bytes(settings.size, level_of(track.header))
        self._tick_seconds = float(settings.time_base)
        rules = read_header(track.header)
        keyframe_qp = max(0, settings.quantiser - _KEYFRAME_BONUS)
        self._native = _native.ScreenEncoder(
            settings.size, settings.quantiser, keyframe_qp, self.max_frame_bytes, *rules
        )

    @property
    def is_film_like(self) -> bool:
        """Whether most of the last frame's change was new, and no shift of the frame before."""
        return 2 * self.unexplained >= self.changed

    def twin(self, settings: EncoderSettings | None = None) -> "ScreenEncoder":
        """Returns a new encoder with this header. Other `settings` are only for measuring."""
        return ScreenEncoder(self.name, self.track, settings or self.settings)

    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]:
        nv12 = None if picture.array is SAME_PIXELS else picture.array
        data, is_keyframe, self.changed, self.unexplained = self._native.encode(
            nv12, self._damage_of(picture), picture.tick * self._tick_seconds, keyframe
        )
        return [self._packet(data, picture.tick, is_keyframe, picture.info)]

    def reconstruct(self, nv12: Bytes) -> None:
        """Fills `nv12` with what a decoder shows for the last frame."""
        self._native.reconstruct(nv12)
