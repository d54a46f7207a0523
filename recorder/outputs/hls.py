"""An HLS playlist of the segments that have been closed."""

import math
import os
from collections import deque
from pathlib import Path

from recorder.outputs.disk import Destination, NewFile, replace_whole


class Playlist:
    def __init__(self, destination: Destination, length: float) -> None:
        self._mode = destination.mode
        self._target = math.ceil(length - 0.1)
        self._entries: deque[str] = deque()
        self._dropped = 0
        # This claims the name. One that it replaces stays until there is a segment to list.
        self._claim: NewFile | None = NewFile(destination)
        self.path = self._claim.path

    def add(self, path: str, duration: float) -> None:
        self._entries.append(f"#EXTINF:{duration:.6f},\n{os.path.basename(path)}")
        self._write()

    def drop_oldest(self) -> None:
        self._entries.popleft()
        self._dropped += 1
        self._write()

    def _write(self, *ending: str) -> None:
        header = ["#EXTM3U", "#EXT-X-VERSION:3", f"#EXT-X-TARGETDURATION:{self._target}"]
        header.append(f"#EXT-X-MEDIA-SEQUENCE:{self._dropped}")
        text = "\n".join([*header, *self._entries, *ending, ""])
        replace_whole(self.path, text.encode(), self._mode)
        if claim := self._claim:
            self._claim = None
            claim.close(discard=True)

    def close(self, discard: bool) -> None:
        if self._claim:
            self._claim.close(discard=True)
        elif discard:
            Path(self.path).unlink(missing_ok=True)
        else:
            self._write("#EXT-X-ENDLIST")
