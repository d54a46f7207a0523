"""What the writers of one video share: the muxer, the chapters and the trailer."""

import math
from abc import ABC, abstractmethod

from recorder.config.formats import ALL_FORMATS
from recorder.media.packet import Annotation, AnnotationType, Item, Packet, Tracks
from recorder.media.tags import Tags
from recorder.media.trailer import Events, segment_size_patch, trailer
from recorder.media.wall_clock import Anchor
from recorder.outputs.muxer import Muxer
from recorder.outputs.storage import NewFile

_BYTES_AN_ENTRY = 48
_FRAMES_TO_SETTLE = 60
_MATROSKA_HEAD_BYTES = 128
_POINTER_REST = 0.5  # After a rest of this length, the pointer's next move is a new one.


class VideoWriter(ABC):
    """Muxes packets, and gathers what a video is given only at its close.

    A subclass says where the bytes go: into a live file, a draft or a pipe.
    """

    def __init__(self, format: str, tracks: Tracks, is_live: bool) -> None:
        self.bytes = 0
        self._format, self._tracks = ALL_FORMATS[format], tracks
        self._muxer: Muxer | None = None  # Its header needs the first frame's time.
        self._chapters: list[tuple[float, str]] = []
        self._end = 0.0  # of the last frame
        self._anchors: list[Anchor] = []
        self._frames, self._settled_after = 0, _FRAMES_TO_SETTLE if is_live else 1
        self._has_mark_data = False
        self._events = Events()

    @abstractmethod
    def _open_muxer(self, first: Packet, tags: Tags) -> Muxer: ...

    def write(self, item: Item) -> None:
        if isinstance(item, Annotation):
            self._note(item)
            return
        self._muxer = self._muxer or self._open_muxer(item, Tags.of(self._tracks, item.info))
        self._muxer.mux(item)
        if item.track == 0:
            self._note_frame(item)

    def follow(self) -> None:  # noqa: B027
        """Does nothing, since only a live file can be renamed while it is written."""

    def holds_annotations(self) -> bool:
        """Returns whether the closed file holds all its marks and pauses, with nothing lost."""
        all_fit = len(self._chapters) <= (self._format.max_chapters or math.inf)
        return all_fit and not self._has_mark_data

    def _note_frame(self, frame: Packet) -> None:
        self._end, self._frames = frame.end, self._frames + 1
        if frame.info and len(self._anchors) <= 1 and self._frames <= self._settled_after:
            # A live file's first frame predates its clock. Later ones are grabbed in their tick.
            zero = frame.info.wall - frame.time
            if self._frames > 2 and self._anchors:
                zero = min(zero, self._anchors[0].wall)
            self._anchors = [Anchor(0.0, zero)]
        if frame.info and frame.info.has_pointer_moved:
            moves, time = self._events.pointing, round(frame.time, 3)
            start = time if self._begins_a_move(frame) else moves.pop()[0]
            moves.append((start, time))

    def _begins_a_move(self, frame: Packet) -> bool:
        moves = self._events.pointing
        has_rested = not moves or frame.time > moves[-1][1] + _POINTER_REST
        return bool(frame.info and frame.info.has_pointer_moved and has_rested)

    def _title(self, mark: Annotation) -> bytes:
        label = (mark.label or "").replace("\0", " ")
        return label.encode(errors="replace")[: self._format.max_title_bytes]

    def _bytes_for(self, item: Item) -> int:
        """Returns the most that an item adds to the chapters and the trailer."""
        if isinstance(item, Packet):
            return _BYTES_AN_ENTRY if self._begins_a_move(item) else 0
        if item.type in (AnnotationType.MARK, AnnotationType.RESUME, AnnotationType.RESIZE):
            return len(self._title(item)) + _BYTES_AN_ENTRY
        return 0

    def _note(self, annotation: Annotation) -> None:
        if annotation.type == AnnotationType.MARK:
            title = self._title(annotation).decode(errors="ignore")
            self._chapters.append((annotation.time, title))
            self._has_mark_data |= bool(annotation.fields)
        elif annotation.type == AnnotationType.RESUME and self._anchors:
            self._anchors.append(Anchor(annotation.time, annotation.wall))
        elif annotation.type == AnnotationType.RESIZE:
            self._events.resizes.append((round(annotation.time, 3), annotation.fields["size"]))

    def _trailer(self) -> bytes:
        return (
            trailer(self._anchors, self._events, self._format.has_boxes) if self._anchors else b""
        )

    def _include_trailer(self, file: NewFile) -> None:
        """Makes a Matroska file's Segment include the trailer. Call it once that is written."""
        if self._anchors and not self._format.has_boxes:
            file.write_at(*segment_size_patch(file.read_start(_MATROSKA_HEAD_BYTES), self.bytes))
