"""The one change that we make to an MP4 that FFmpeg has finished."""

from collections.abc import Iterator

from recorder.outputs.storage import NewFile

_HEADER = 8
_HEAD_BYTES = 256


def _boxes(data: bytes, start: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Yields the type, the start and the end of each box."""
    while start + _HEADER <= end and (size := int.from_bytes(data[start : start + 4])):
        yield data[start + 4 : start + _HEADER], start, start + size
        start += size


def drop_chapter_track(file: NewFile) -> None:
    """Turns the chapters' text track, which is the last track, into free space.

    FFmpeg writes it beside the plain list. Players prefer it, but its first chapter moves to zero.
    """
    head = file.read_start(_HEAD_BYTES)
    start, end = next(box[1:] for box in _boxes(head, 0, len(head)) if box[0] == b"moov")
    data = file.read_start(end)
    *others, last = (box for box in _boxes(data, start + _HEADER, end) if box[0] == b"trak")
    references = (
        box
        for _, start, end in others
        for box in _boxes(data, start + _HEADER, end)
        if box[0] == b"tref"
    )
    for _, start, _ in (*references, last):
        file.write_at(start + 4, b"free")
