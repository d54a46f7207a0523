"""A file that gets its name, and replaces another, only once it is whole: a clip or a save."""

import contextlib
import math
from collections.abc import Iterator

import av

from recorder.config.outputs import FileSpec, GifSpec
from recorder.errors import OutputError
from recorder.media.packet import Item, Packet, Tracks
from recorder.media.tags import Tags
from recorder.outputs.base import SizeLimitReached
from recorder.outputs.images import GifWriter
from recorder.outputs.index import IndexWriter
from recorder.outputs.mp4 import drop_chapter_track
from recorder.outputs.muxer import Muxer
from recorder.outputs.storage import NO_HOOKS, NewFile
from recorder.outputs.video import VideoWriter


class _DraftWriter(VideoWriter):
    """Lets FFmpeg write to a file that has no name yet."""

    def __init__(self, spec: FileSpec, tracks: Tracks) -> None:
        super().__init__(spec.format, tracks, is_live=False)
        self._max_size = spec.max_size or math.inf
        self.file = NewFile(spec.destination)

    @property
    def path(self) -> str:
        return self.file.path

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise OutputError(f"cannot write {self.path}: {error.strerror}") from None
        if self.bytes > self._max_size:
            raise SizeLimitReached

    def _open_muxer(self, first: Packet, tags: Tags) -> Muxer:
        # A browser can begin an MP4 at once only if its index comes first.
        options = {"movflags": "faststart"} if self._format.has_boxes else {}
        options["flush_packets"] = "0"
        url = f"file:{self.file.draft_path}"
        return Muxer(url, self._format.muxer, options, self._tracks, tags)

    def write(self, item: Item) -> None:
        with self._writing():
            super().write(item)
            self.bytes += len(item.data) if isinstance(item, Packet) else 0

    def finish(self) -> None:
        muxer, self._muxer = self._muxer, None
        assert muxer
        with self._writing():
            chapters = self._chapters[: self._format.max_chapters]
            muxer.close(chapters, self._end)
            if chapters and self._format.has_boxes:
                drop_chapter_track(self.file)
            self.file.write_at(self.file.size(), self._trailer())
            self.bytes = self.file.size()
        self._include_trailer(self.file)

    def close(self, discard: bool) -> None:
        with contextlib.closing(self.file):
            if self._muxer:
                with contextlib.suppress(av.FFmpegError):
                    self._muxer.close()
            if not discard:
                self.file.sync()
                self.file.publish()


class WholeFile(IndexWriter):
    """Writes a video or a GIF with its index. Call `finish` and `publish`, or it leaves nothing.

    `write` and `finish` raise SizeLimitReached past the spec's `max_size`.
    """

    def __init__(self, spec: FileSpec | GifSpec, tracks: Tracks) -> None:
        self._video = video = _DraftWriter(spec, tracks) if isinstance(spec, FileSpec) else None
        file = video.file if video else NewFile(spec.destination)
        self.draft_path = file.draft_path  # It can be read there between `finish` and `publish`.
        inner = video or GifWriter(file, tracks, spec.max_size, live=False)
        holds_annotations = video.holds_annotations if video else None
        super().__init__(inner, spec, tracks, NO_HOOKS, False, holds_annotations)
        self._is_open = True

    def finish(self) -> None:
        if self._video:
            self._video.finish()

    def publish(self) -> str:
        self.close(discard=False)
        return self.path

    def close(self, discard: bool = True) -> None:
        if self._is_open:
            self._is_open = False
            super().close(discard)
