"""H.264's levels, which promise a decoder how much work a stream is: Annex A of the standard."""

import math
from fractions import Fraction
from typing import NamedTuple

from recorder.media.geometry import Size

MACROBLOCK = 16  # pixels a side
_RAW_BYTES = 384  # of one macroblock
_FASTEST_RATE = 172  # No level counts on more frames a second than this.


class _Level(NamedTuple):
    number: int  # ten times its name, as a header holds it
    macroblocks_a_second: int
    macroblocks_a_frame: int


# Nearly every decoder has level 4.1. The levels just below it allow a frame only half the bytes.
_LEVELS = (
    _Level(41, 245_760, 8192),
    _Level(42, 522_240, 8704),
    _Level(50, 589_824, 22_080),
    _Level(51, 983_040, 36_864),
    _Level(52, 2_073_600, 36_864),
    _Level(60, 4_177_920, 139_264),
    _Level(61, 8_355_840, 139_264),
    _Level(62, 16_711_680, 139_264),
)
_LARGEST_COMMON = Size(4096, 2304)  # Windows and most hardware decode no more.


def _in_macroblocks(size: Size) -> Size:
    return Size(*(math.ceil(side / MACROBLOCK) for side in size))


def level_for(size: Size, peak_rate: Fraction) -> int:
    """Returns the lowest level that allows frames of that size at that rate."""
    blocks = _in_macroblocks(size)
    for level in _LEVELS:
        has_room = max(blocks.rect.area, max(blocks) ** 2 / 8) <= level.macroblocks_a_frame
        if has_room and blocks.rect.area * peak_rate <= level.macroblocks_a_second:
            return level.number
    return _LEVELS[-1].number


def max_frame_bytes(size: Size, number: int) -> int:
    """Returns the most bytes for one frame at that level. It never exceeds the raw picture."""
    count = _in_macroblocks(size).rect.area
    rate = next((one.macroblocks_a_second for one in _LEVELS if one.number == number), 0)
    least_compression = 4 if 31 <= number <= 40 else 2
    return int(_RAW_BYTES * min(count, max(count, rate / _FASTEST_RATE) / least_compression))


def size_warning(size: Size) -> str | None:
    """Returns a warning if common players cannot decode H.264 of that size."""
    if max(size) <= _LARGEST_COMMON.width and size.rect.area <= _LARGEST_COMMON.rect.area:
        return None
    return (
        f"{size} is more than many players decode: those of Windows, phones and TVs stop at "
        f"{_LARGEST_COMMON}. Use --size for a video that plays everywhere"
    )
