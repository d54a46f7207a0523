"""Passes FFmpeg's own lines into our log."""

import logging

import av.logging

from recorder.system.logs import is_verbose, log


def log_ffmpeg() -> None:
    """Takes over FFmpeg's log. That affects the whole process, so it is only for our own."""
    av.logging.set_level(av.logging.INFO if is_verbose() else av.logging.WARNING)
    source = logging.getLogger("libav")
    source.setLevel(logging.DEBUG)
    source.propagate = False
    source.handlers = [_FFmpegLines()]


class _FFmpegLines(logging.Handler):
    """Logs FFmpeg's lines at a low level, since its failures reach users as our own errors."""

    def emit(self, record: logging.LogRecord) -> None:
        level = logging.INFO if record.levelno >= logging.WARNING else logging.DEBUG
        part = record.name.removeprefix("libav.")
        log.getChild("ffmpeg").log(level, "%s: %s", part, record.getMessage())
