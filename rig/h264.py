"""Checks the rules of H.264 that decoders forgive, with none of the product's code."""

import itertools
from typing import NamedTuple

import av

_SLICE, _KEYFRAME, _SPS = 1, 5, 7
_HIGH_PROFILES = (100, 110, 122, 244)


class _Bits:
    def __init__(self, unit):
        self._rest = "".join(f"{byte:08b}" for byte in unit[1:40].replace(b"\0\0\3", b"\0\0"))

    def take(self, count):
        taken, self._rest = self._rest[:count], self._rest[count:]
        return int(taken, 2)

    def golomb(self):
        return self.take(2 * self._rest.index("1") + 1) - 1


class Frame(NamedTuple):
    number: int
    keyframe_id: int | None


def _units(data, has_lengths):
    if not has_lengths:
        yield from filter(None, (part.rstrip(b"\0") for part in data.split(b"\0\0\1")))
    while has_lengths and data:
        length = int.from_bytes(data[:4])
        yield data[4 : 4 + length]
        data = data[4 + length :]


def _frame_number_bits(sps):
    bits = _Bits(sps)
    profile, _, _ = bits.take(8), bits.take(16), bits.golomb()
    if profile in _HIGH_PROFILES:
        if bits.golomb() == 3:  # 4:4:4
            bits.take(1)
        bits.golomb(), bits.golomb(), bits.take(2)
    return bits.golomb() + 4


def check_syntax(path):
    """Keyframes in a row have different ids, and no frame's number is skipped."""
    with open(path, "rb") as file, av.open(file) as container:
        context = container.streams.video[0].codec_context
        if context.name != "h264":
            return
        header, frames = context.extradata, []
        has_lengths = header[0] == 1
        width = _frame_number_bits(header[8:] if has_lengths else next(_units(header, False)))
        for packet in container.demux(video=0):
            for unit in _units(bytes(packet), has_lengths):
                kind, bits = unit[0] & 31, _Bits(unit)
                if kind == _SPS:
                    width = _frame_number_bits(unit)
                elif kind in (_SLICE, _KEYFRAME) and bits.golomb() == 0:  # a frame's first slice
                    bits.golomb(), bits.golomb()
                    number = bits.take(width)
                    frames.append(Frame(number, bits.golomb() if kind == _KEYFRAME else None))
    for place, (before, frame) in enumerate(itertools.pairwise(frames), 1):
        if frame.keyframe_id is None:
            step = (frame.number - before.number) % 2**width
            assert step <= 1, f"{path}: frame {place} skips a number"
        else:
            assert frame.keyframe_id != before.keyframe_id, f"{path}: frame {place} repeats an id"
