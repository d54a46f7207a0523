"""Saves decoding H.264 frames that only repeat: half of a kiosk's, and most with --cfr."""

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
    """Drops repeated frames from a stream, and renumbers the rest so that it stays valid."""

    def __init__(self, track: VideoTrack) -> None:
        self._rules = rules = _rules(track)
        self._is_ours = False  # whether our `screen` encoder made the current GOP
        macroblocks = math.prod(-(-side // 16) for side in track.size)
        self._repeats = functools.lru_cache(
            lambda data: rules is not None and is_repeat(data[_PREFIX:], rules, macroblocks)
        )
        self._passed = 0  # the number of frames let through since the keyframe

    def skip_if_repeat(self, packet: Packet) -> tuple[bool, bytes]:
        """Returns whether the packet is a repeat, and the bytes to decode for it, if any."""
        data = packet.data
        if not self._rules:
            return False, data
        if packet.keyframe:
            start = data[_PREFIX:_LONGEST_REPEAT]
            self._passed, self._is_ours = 1, is_long_term_keyframe(start, self._rules)
            return False, data
        repeats = len(data) <= _LONGEST_REPEAT and self._repeats(data)
        if not self._is_ours:
            return repeats, data
        # The first repeat after a keyframe is kept: a later frame may make the frame before it the
        # long-term reference, and that must not be the keyframe.
        if repeats and self._passed > 1:
            return True, b""
        self._passed += 1
        return repeats, self._numbered(data, self._passed - 1, self._rules.log2_max_frame_num)

    @staticmethod
    def _numbered(data: bytes, number: int, bits: int) -> bytes:
        shift, mask = 24 - _SLICE_START_BITS - bits, (1 << bits) - 1
        word = int.from_bytes(data[_WINDOW]) & ~(mask << shift) | (number & mask) << shift
        return data[: _WINDOW.start] + word.to_bytes(3) + data[_WINDOW.stop :]
