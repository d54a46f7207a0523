"""What a video file is given only at its close: its chapters and its trailer."""

import math

from recorder.config.formats import Format
from recorder.media.packet import Annotation, AnnotationType, Item, Packet
from recorder.media.trailer import Events, segment_size_patch, trailer
from recorder.media.wall_clock import Anchor
from recorder.outputs.storage import NewFile

_BYTES_AN_ENTRY = 48
_FRAMES_TO_SETTLE = 60
_MATROSKA_HEAD_BYTES = 128
_POINTER_REST = 0.5  # After a rest of this length, the pointer's next move is a new one.


class Contents:
    def __init__(self, format: Format, is_live: bool) -> None:
        self.chapters: list[tuple[float, str]] = []
        self.end: float | None = None  # of the last frame
        self._format = format
        self._anchors: list[Anchor] = []
        self._frames, self._settled_after = 0, _FRAMES_TO_SETTLE if is_live else 1
        self._has_data = False
        self._events = Events()

    @property
    def holds_all(self) -> bool:
        """Whether the closed file says all that its marks and pauses did."""
        return not self._has_data and len(self.chapters) <= (self._format.max_chapters or math.inf)

    def note_frame(self, frame: Packet) -> None:
        self.end, self._frames = frame.end, self._frames + 1
        if frame.info and len(self._anchors) <= 1 and self._frames <= self._settled_after:
            # A live file's first frame is older than its clock. Each other is seen within its tick.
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

    def bytes_for(self, item: Item) -> int:
        """At most what it adds to the chapters and the trailer."""
        if isinstance(item, Packet):
            return _BYTES_AN_ENTRY if self._begins_a_move(item) else 0
        if item.type in (AnnotationType.MARK, AnnotationType.RESUME, AnnotationType.RESIZE):
            return len(self._title(item)) + _BYTES_AN_ENTRY
        return 0

    def note(self, annotation: Annotation) -> None:
        if annotation.type == AnnotationType.MARK:
            self.chapters.append((annotation.time, self._title(annotation).decode(errors="ignore")))
            self._has_data |= bool(annotation.fields)
        elif annotation.type == AnnotationType.RESUME and self._anchors:
            self._anchors.append(Anchor(annotation.time, annotation.wall))
        elif annotation.type == AnnotationType.RESIZE:
            self._events.resizes.append((round(annotation.time, 3), annotation.fields["size"]))

    def trailer(self) -> bytes:
        return trailer(self._anchors, self._events, self._format.muxer) if self._anchors else b""

    def adopt_trailer(self, file: NewFile, size: int) -> None:
        """Call it once the trailer ends the file."""
        if self._anchors and self._format.muxer != "mp4":
            file.write_at(*segment_size_patch(file.read_start(_MATROSKA_HEAD_BYTES), size))
