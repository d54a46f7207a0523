"""How a frame lies in memory. No OpenGL here: a process that only reads frames needs none."""

from typing import NamedTuple

from recorder.errors import UsageError
from recorder.media.frame import Bytes
from recorder.media.geometry import Size

_BYTES_A_PIXEL = {"rgba": 4, "bgra": 4, "nv12": 1, "i420": 1, "yuyv": 2}
FORMATS = tuple(_BYTES_A_PIXEL)
ROW_ALIGNMENT = 128


class Layout(NamedTuple):
    format: str
    size: Size  # padded to even where the format shares chroma
    stride: int

    @classmethod
    def of(cls, format: str, size: Size, row_alignment: int = ROW_ALIGNMENT) -> "Layout":
        if format not in FORMATS:
            raise UsageError(f"format {format!r}: expected one of {', '.join(FORMATS)}")
        if row_alignment < 4 or row_alignment % 4:
            raise UsageError(f"row_alignment {row_alignment}: expected a multiple of 4")
        if format == "yuyv":
            size = Size(size.even.width, size.height)
        elif format in ("nv12", "i420"):
            size = size.even
        if format == "i420" and row_alignment % 8:
            row_alignment *= 2  # Chroma rows are half as long, and must be whole texels too.
        row = size.width * _BYTES_A_PIXEL[format]
        return cls(format, size, -(-row // row_alignment) * row_alignment)

    @property
    def rows(self) -> int:
        return self.size.height * 3 // 2 if self.format in ("nv12", "i420") else self.size.height

    @property
    def bytes(self) -> int:
        return self.rows * self.stride

    def array(self, memory: Bytes) -> Bytes:
        width, depth = self.size.width, _BYTES_A_PIXEL[self.format]
        if depth == 1:
            return memory.reshape(self.rows, self.stride)[:, :width]
        return memory.reshape(self.rows, -1, depth)[:, :width]

    def planes(self, memory: Bytes) -> tuple[Bytes, ...]:
        (width, height), array = self.size, self.array(memory)
        chroma = memory[height * self.stride :]
        if self.format == "nv12":
            return array[:height], chroma.reshape(height // 2, -1, 2)[:, : width // 2]
        if self.format == "i420":
            return array[:height], *chroma.reshape(2, height // 2, -1)[..., : width // 2]
        return (array,)
