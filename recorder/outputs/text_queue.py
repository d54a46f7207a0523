"""Hands closed segments to the process that reads their text. Nothing here waits, or raises."""

import contextlib
import json
import os
import subprocess
import sys
import threading

from recorder.errors import UsageError
from recorder.system.logs import Warnings
from recorder.text.extra import model_file

_LATER = "`recorder find` will read what is missing"


class TextQueue:
    """Starts the reader at the first segment, and again if it has died."""

    def __init__(self, model: str | None, warnings: Warnings) -> None:
        self._model, self._warnings = model, warnings
        self._pipe: int | None = None
        try:
            self._is_usable = bool(model_file(model))
        except UsageError as obstacle:
            self._is_usable = False
            warnings.add(f"the text is not read: {obstacle}")

    def _start(self) -> int:
        command = [sys.executable, "-P", "-m", "recorder.footage.text_worker"]
        theirs, ours = os.pipe()
        try:
            process = subprocess.Popen(
                [*command, *filter(None, [self._model])],
                stdin=theirs,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # It reads the last segment after the recording has ended.
            )
        except OSError:
            os.close(ours)
            raise
        finally:
            os.close(theirs)
        threading.Thread(target=process.wait, name="text", daemon=True).start()
        os.set_blocking(ours, False)
        return ours

    def _send(self, path: str) -> None:
        self._pipe = self._start() if self._pipe is None else self._pipe
        os.write(self._pipe, f"{json.dumps(path)}\n".encode())

    def add(self, path: str) -> None:
        if not self._is_usable:
            return
        try:
            try:
                self._send(path)
            except BrokenPipeError:
                self._warnings.add(f"the text reader had ended, and was started again; {_LATER}")
                self.close()
                self._send(path)
        except OSError:
            self._warnings.add(f"the text reader does not keep up; {_LATER}")

    def close(self) -> None:
        pipe, self._pipe = self._pipe, None
        if pipe is not None:
            with contextlib.suppress(OSError):
                os.close(pipe)
