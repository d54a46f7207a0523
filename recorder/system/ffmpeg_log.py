"""Passes FFmpeg's own lines into our log."""

import logging

import av.logging

from recorder.system.logs import is_verbose, log


def log_ffmpeg() -> None:
    """For our own processes, since FFmpeg's log is one setting for the whole of a process."""
    av.logging.set_level(av.logging.INFO if is_verbose() else av.logging.WARNING)
    source = logging.getLogger("libav")
    source.setLevel(logging.DEBUG)
    source.propagate = False
    source.handlers = [_FFmpegLines()]


class _FFmpegLines(logging.Handler):
    """Its failures reach users as our errors, so its own lines are only background."""

    def emit(self, record: logging.LogRecord) -> None:
        level = logging.INFO if record.levelno >= logging.WARNING else logging.DEBUG
        part = record.name.removeprefix("libav.")
        log.getChild("ffmpeg").log(level, "%s: %s", part, record.getMessage())
