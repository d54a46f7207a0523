"""Options that do not go together."""

import os

import pytest


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a.mp4", "--segment", "1m"], "OUT is a folder"),
        (["a.mp4", "--keep-size", "1G"], "add --segment"),
        (["a.gif", "--audio", "mic"], "audio does not apply to a GIF"),
        (["out", "--segment", "1m", "--max-size", "1G"], "--keep-size"),
        (["out", "--segment", "1m", "--keep-for", "1M"], "minutes or months"),
        (["out", "--segment", "10m", "--keep-for", "7"], "less than one segment"),
        (["a.mp4", "--"], "no COMMAND"),
        (["a.webm", "--stream", "udp://127.0.0.1:9"], "h264"),
    ],
)
def test_options_that_do_not_go_together(screen, user, arguments, words):
    assert words in user.error("record", *arguments, status=2)
    assert os.listdir() == ["run"]
