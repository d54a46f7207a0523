"""Reads and writes our tags in a video's header. Unlike the trailer, they survive a kill."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple, Self

from recorder.media.clock import iso_time
from recorder.media.frame import FrameInfo
from recorder.media.geometry import Size
from recorder.media.levels import InputLevel
from recorder.media.packet import Tracks

START_TAG = "date"  # A video's index repeats this tag, and so shows that it belongs to it.
_COMMENT_TAG = "comment"  # MP4 has no room for tags with names of our own.
_COMMENT = re.compile(
    rf"recorderd(?: source=(\d+)x(\d+))?(?: drawn=({'|'.join(InputLevel)}))?( retimed)?"
)


class Tags(NamedTuple):
    """What a video's header says about the recording."""

    start: str | None = None  # when the first frame was on screen
    source_size: Size | None = None  # at the first frame, before any scaling
    drawn_input: InputLevel | None = None
    keeps_time: bool = True  # False if it plays faster or slower than it was recorded

    @classmethod
    def of(cls, tracks: Tracks, first: FrameInfo | None) -> Self:
        if not first:
            return cls(drawn_input=tracks.drawn_input)
        return cls(iso_time(first.wall), first.source_size, tracks.drawn_input, tracks.keeps_time)

    @classmethod
    def read(cls, metadata: Mapping[str, str]) -> Self:
        tags = {key.lower(): value for key, value in metadata.items()}
        found = _COMMENT.match(tags.get(_COMMENT_TAG, ""))
        width, height, drawn, retimed = found.groups() if found else [None] * 4
        return cls(
            tags.get(START_TAG),
            Size(int(width), int(height)) if width and height else None,
            InputLevel(drawn) if drawn else None,
            not retimed,
        )

    @property
    def start_time(self) -> float | None:
        """The start as a Unix time. None if the tag is another program's."""
        try:
            return datetime.strptime(self.start or "", "%Y-%m-%dT%H:%M:%S.%f%z").timestamp()
        except ValueError:
            return None

    @property
    def is_ours(self) -> bool:
        return self.start_time is not None

    @property
    def comment(self) -> str:
        """The text of the comment tag, which is empty if there is nothing to say."""
        words = f" source={self.source_size}" if self.source_size else ""
        words += f" drawn={self.drawn_input}" if self.drawn_input else ""
        words += "" if self.keeps_time else " retimed"
        return words and f"recorderd{words}"

    def metadata(self) -> dict[str, str]:
        tags = {START_TAG: self.start, _COMMENT_TAG: self.comment}
        return {key: value for key, value in tags.items() if value}
