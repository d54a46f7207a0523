"""Spares a decoder the H.264 frames that only repeat: half of a kiosk's, and most with --cfr."""

import functools
import math

from recorder.encode import nal
from recorder.encode.h264_header import SliceRules, is_long_term_keyframe, is_repeat, read_header
from recorder.errors import OutputError
from recorder.media.packet import Packet, VideoTrack

_PREFIX = 4  # A length and a start code both take this many bytes.
_LONGEST_REPEAT = 20
# A P slice that begins the frame has this many bits after its NAL header, and then its frame_num.
_SLICE_START_BITS = 7
_WINDOW = slice(_PREFIX + 1, _PREFIX + 4)


def _rules(track: VideoTrack) -> SliceRules | None:
    try:
        return read_header(nal.h264_parameter_sets(track.header)) if track.codec == "h264" else None
    except (OutputError, ValueError):
        return None


class RepeatSkipper:
    """What it lets through is a valid stream, since it numbers the frames anew."""

    def __init__(self, track: VideoTrack) -> None:
        self._rules = rules = _rules(track)
        self._is_ours = False  # whether `screen` made the keyframe, and so all until the next
        macroblocks = math.prod(-(-side // 16) for side in track.size)
        self._repeats = functools.lru_cache(
            lambda data: rules is not None and is_repeat(data[_PREFIX:], rules, macroblocks)
        )
        self._passed = 0  # since the keyframe

    def sift(self, packet: Packet) -> tuple[bool, bytes]:
        """Whether it is a repeat, and what to decode in its place: perhaps nothing."""
        data = packet.data
        if packet.keyframe or not self._rules:
            self._passed, self._is_ours = 1, self._made_by_screen(data)
            return False, data
        repeats = len(data) <= _LONGEST_REPEAT and self._repeats(data)
        if not self._is_ours:
            return repeats, data
        # A later frame may turn the one before it into the long-term one. A keyframe cannot be.
        if repeats and self._passed > 1:
            return True, b""
        self._passed += 1
        return repeats, self._numbered(data, self._passed - 1, self._rules.log2_max_frame_num)

    def _made_by_screen(self, keyframe: bytes) -> bool:
        start = keyframe[_PREFIX:_LONGEST_REPEAT]
        return self._rules is not None and is_long_term_keyframe(start, self._rules)

    @staticmethod
    def _numbered(data: bytes, number: int, bits: int) -> bytes:
        shift, mask = 24 - _SLICE_START_BITS - bits, (1 << bits) - 1
        word = int.from_bytes(data[_WINDOW]) & ~(mask << shift) | (number & mask) << shift
        return data[: _WINDOW.start] + word.to_bytes(3) + data[_WINDOW.stop :]
