"""`screen`: our own H.264 encoder, whose cost follows the change. The work is in native/h264."""

from collections.abc import Sequence
from typing import NamedTuple

from recorder import _native
from recorder.encode.base import Encoder, EncoderSettings
from recorder.encode.h264_header import level_of, read_header
from recorder.encode.h264_levels import max_frame_bytes
from recorder.media.frame import Bytes, Picture
from recorder.media.geometry import Rect
from recorder.media.packet import Packet, VideoTrack

# Text that stays still is never coded again, so the keyframe gets a finer quantiser.
_KEYFRAME_BONUS = 5


class Activity(NamedTuple):
    """Counts of macroblocks in one frame. No shift explains an unexplained one."""

    changed: int = 0
    unexplained: int = 0

    @property
    def is_film_like(self) -> bool:
        return 2 * self.unexplained >= self.changed


class ScreenEncoder(Encoder):
    """It writes under another encoder's header, so that the two can take turns in one file."""

    repeats_alone = True

    def __init__(self, name: str, track: VideoTrack, settings: EncoderSettings) -> None:
        super().__init__(name, track, settings)
        self.activity = Activity()  # in the last frame; a keyframe has none
        self._rules = read_header(track.header)
        self.max_frame_bytes = max_frame_bytes(settings.size, level_of(track.header))
        self._tick_seconds = float(settings.time_base)
        self._lanes = [self._new_lane()]

    def _new_lane(self) -> _native.ScreenEncoder:
        size, qp = self.settings.size, self.settings.quantiser
        keyframe_qp = max(0, qp - _KEYFRAME_BONUS)
        return _native.ScreenEncoder(size, qp, keyframe_qp, self.max_frame_bytes, *self._rules)

    def for_trial(self, settings: EncoderSettings) -> "ScreenEncoder":
        """Another one, perhaps of another size, whose packets are only to be measured."""
        return ScreenEncoder(self.name, self.track, settings)

    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]:
        return self.encode_lanes(picture, [keyframe])[0]

    def encode_lanes(self, picture: Picture, keyframes: Sequence[bool]) -> list[list[Packet]]:
        return self._encode(picture.array, self._damage_of(picture), picture.tick, keyframes)

    def repeat(self, tick: int, keyframes: Sequence[bool]) -> list[list[Packet]]:
        return self._encode(None, (), tick, keyframes)

    def _encode(
        self, nv12: Bytes | None, damage: tuple[Rect, ...], tick: int, keyframes: Sequence[bool]
    ) -> list[list[Packet]]:
        while len(self._lanes) < len(keyframes):
            self._lanes.append(self._new_lane())
        packets, time = [], tick * self._tick_seconds
        self.activity = Activity()
        for lane, keyframe in zip(self._lanes, keyframes, strict=True):
            data, is_keyframe, changed, unexplained = lane.encode(nv12, damage, time, keyframe)
            if not is_keyframe:
                self.activity = Activity(changed, unexplained)
            packets.append([self._packet(data, tick, is_keyframe)])
        return packets

    def reconstruct(self, nv12: Bytes) -> None:
        """Fills it with what a decoder shows for the last frame."""
        self._lanes[0].reconstruct(nv12)
