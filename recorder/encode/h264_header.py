"""Reads the few fields that we need from H.264's headers: clauses 7.3.2 and 7.3.3."""

from typing import NamedTuple

from recorder.encode import nal
from recorder.errors import OutputError

_SLICE, _KEYFRAME, _SPS, _PPS = 1, 5, 7, 8
_SLICE_P, _NO_DEBLOCKING = 5, 1
_BASELINE, _MAIN, _HIGH = 66, 77, 100
_SLICE_HEADER_BYTES = 16
# Table A-1: the lowest level_idc that allows each vertical range, in pixels.
_VERTICAL_RANGES = ((31, 511), (21, 255), (12, 127), (0, 63))


class SliceRules(NamedTuple):
    """The values in a header that each slice written under it must respect."""

    max_shift: int
    log2_max_frame_num: int
    pic_init_qp: int
    chroma_qp_index_offset: int
    transform_8x8_mode: bool


class _Reader:
    def __init__(self, header: bytes, nal_type: int) -> None:
        units = (unit.rstrip(b"\0") for unit in header.split(b"\0\0\1"))
        unit = next((unit for unit in units if unit and unit[0] & 31 == nal_type), None)
        if unit is None:
            raise OutputError("the header lacks a parameter set")
        bits = "".join(f"{byte:08b}" for byte in unit[1:].replace(b"\0\0\3", b"\0\0"))
        self.rest = bits[: bits.rindex("1")]

    def bits(self, count: int) -> int:
        taken, self.rest = self.rest[:count], self.rest[count:]
        return int(taken, 2)

    def unsigned(self) -> int:
        return self.bits(2 * self.rest.index("1") + 1) - 1

    def signed(self) -> int:
        code = self.unsigned()
        return (code + 1) // 2 if code % 2 else -code // 2


def _require(field: str, found: object, *wanted: object) -> None:
    if found not in wanted:
        raise OutputError(f"encoder screen cannot write under a header whose {field} is {found}")


def _read_frame_number_bits(sps: _Reader) -> int:
    """Reads an SPS from its start up to `log2_max_frame_num`, and returns that."""
    profile, _ = sps.bits(8), sps.bits(16)  # The constraints and the level follow.
    _require("profile", profile, _BASELINE, _MAIN, _HIGH)
    sps.unsigned()  # its id
    if profile == _HIGH:
        _require("chroma format", sps.unsigned(), 1)
        _require("extra depth", sps.unsigned() + sps.unsigned(), 0)
        _require("bypass or scaling matrix", sps.bits(2), 0)
    return sps.unsigned() + 4


def read_header(header: bytes) -> SliceRules:
    """Reads a header. Raises OutputError if it asks for anything that `screen` does not write."""
    sps, pps = _Reader(header, _SPS), _Reader(header, _PPS)
    log2_max_frame_num, level = _read_frame_number_bits(sps), level_of(header)
    _require("picture order type", sps.unsigned(), 2)
    _require("number of reference frames", sps.unsigned(), 2)

    _require("PPS id", pps.unsigned(), 0)
    pps.unsigned()  # the SPS's id
    _require("entropy coding or field order", pps.bits(2), 0)
    _require("extra slice groups", pps.unsigned(), 0)
    _require("extra active references", pps.unsigned() + pps.unsigned(), 0)
    _require("weighted prediction", pps.bits(3), 0)
    pic_init_qp, _, chroma_offset = 26 + pps.signed(), pps.signed(), pps.signed()
    _require("deblocking control", pps.bits(1), 1)
    _require("constrained prediction or redundancy", pps.bits(2), 0)
    has_8x8 = False
    if pps.rest:
        has_8x8 = bool(pps.bits(1))
        _require("scaling matrix", pps.bits(1), 0)
        _require("second chroma offset", pps.signed(), chroma_offset)
    reach = next(reach for lowest, reach in _VERTICAL_RANGES if level >= lowest)
    return SliceRules(reach, log2_max_frame_num, pic_init_qp, chroma_offset, has_8x8)


def level_of(header: bytes) -> int:
    """Returns the header's level times ten: 41 for level 4.1."""
    return _Reader(header, _SPS).bits(24) & 0xFF


def quantiser_of(header: bytes) -> int:
    """Returns the PPS's initial quantiser, which is what a constant-quality encoder was given."""
    pps = _Reader(header, _PPS)
    pps.unsigned(), pps.unsigned(), pps.bits(2), pps.unsigned(), pps.unsigned(), pps.unsigned()
    pps.bits(3)
    return 26 + pps.signed()


def is_repeat(unit: bytes, rules: SliceRules, macroblocks: int) -> bool:
    """Returns whether that NAL unit is a whole frame that only shows the one before again."""
    try:
        bits = _Reader(unit, _SLICE)
        if (bits.unsigned(), bits.unsigned(), bits.unsigned()) != (0, _SLICE_P, 0):
            return False
        bits.bits(rules.log2_max_frame_num)
        if bits.bits(1):
            bits.unsigned()  # how many references are active
        if bits.bits(2):  # The references are reordered or marked.
            return False
        bits.signed()  # the quantiser
        return (bits.unsigned(), bits.unsigned(), bits.rest) == (_NO_DEBLOCKING, macroblocks, "")
    except (OutputError, ValueError):
        return False


def _keyframe_fields(unit: bytes, log2_max_frame_num: int) -> tuple[int, bool]:
    """Returns the keyframe's `idr_pic_id`, and whether it is a long-term reference."""
    bits = _Reader(unit, _KEYFRAME)
    bits.unsigned(), bits.unsigned(), bits.unsigned(), bits.bits(log2_max_frame_num)
    return bits.unsigned(), bool(bits.bits(2) & 1)


def is_long_term_keyframe(unit: bytes, rules: SliceRules) -> bool:
    """Tells `screen`'s keyframes, which are long-term, from x264's. The unit's start is enough."""
    try:
        return _keyframe_fields(unit, rules.log2_max_frame_num)[1]
    except (OutputError, ValueError):
        return False


def keyframe_id(packet: bytes, header: bytes) -> int | None:
    """Returns `idr_pic_id`, in which two keyframes in a row must differ, or None if unknown."""
    units = nal.units(packet) if nal.has_start_codes(header) else nal.units_by_length(packet)
    try:
        unit = next(unit for unit in units if unit[0] & 31 == _KEYFRAME)
        sps = _Reader(nal.h264_parameter_sets(header), _SPS)
        return _keyframe_fields(unit[:_SLICE_HEADER_BYTES], _read_frame_number_bits(sps))[0]
    except (StopIteration, OutputError, ValueError, IndexError):
        return None
