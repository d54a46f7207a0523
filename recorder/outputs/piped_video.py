"""A video for a reader that cannot seek."""

import os

from recorder.config.formats import FORMATS
from recorder.config.outputs import PipeSpec
from recorder.media.packet import Item, Packet, Tracks
from recorder.media.tags import Tags
from recorder.outputs.muxer import Muxer
from recorder.outputs.pipe import open_pipe, send

_FRAGMENTS_ONLY = {"movflags": "frag_keyframe+delay_moov+default_base_moof"}


class _Collector:
    """It has no `seek`, so FFmpeg never goes back."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []

    def write(self, data: bytes) -> int:
        self.parts.append(bytes(data))
        return len(data)


class PipeWriter:
    def __init__(self, spec: PipeSpec, tracks: Tracks, _: object) -> None:
        self.path, self.bytes = spec.path, 0
        self._format, self._tracks = FORMATS[spec.format], tracks
        self._collector = _Collector()
        self._muxer: Muxer | None = None
        self._descriptor = open_pipe(spec.path)

    def write(self, item: Item) -> None:
        if not isinstance(item, Packet):
            return
        if not self._muxer:
            muxer, options = self._format.muxer, dict(self._format.muxer_options)
            options |= _FRAGMENTS_ONLY if muxer == "mp4" else {}
            tags = Tags.of(self._tracks, item.info)
            self._muxer = Muxer(self._collector, muxer, options, self._tracks, tags)
        self._muxer.mux(item)
        self._send()

    def _send(self) -> None:
        data, self._collector.parts = b"".join(self._collector.parts), []
        send(self._descriptor, data, self.path)
        self.bytes += len(data)

    def follow(self) -> None:
        """A pipe is not renamed."""

    def close(self, discard: bool) -> None:
        try:
            if self._muxer:
                self._muxer.close()
                self._send()
        finally:
            os.close(self._descriptor)
