"""Options that do not go together."""

import os

import pytest

from recorder.config.resolve import recording_options
from recorder.errors import UsageError
from rig.video import Video, has_begun
from rig.waiting import until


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


GENERAL = "audio = 'system'\ncodec = 'hevc'\nreplay = '1m'\nmax_bitrate = '2M'\nsegment = 60\n"


@pytest.mark.parametrize("way", ["daemon", "foreground", "login"])
def test_stored_settings_that_do_not_apply_to_out_are_left_aside(screen, user, way):
    login = "[recordings.login]\noutput = 'a.gif'\n" * (way == "login")
    user.write_config(GENERAL + login)
    if way == "foreground":
        user.run("record", "a.gif", "--duration=0.1")
    else:
        user.run(*(["daemon", "--detach"] if login else ["start", "a.gif"]))
        until(lambda: has_begun("a.gif"))
        user.run("quit")
    assert Video("a.gif").numbers == [0]


def test_what_was_asked_for_and_a_limit_are_never_left_aside(user):
    user.write_config(f"{GENERAL}max_size = '1G'")
    with pytest.raises(UsageError, match="audio does not apply to a GIF"):
        recording_options("a.gif", {"audio": "system"})
    with pytest.raises(UsageError, match="no-max-size"):
        recording_options("folder", {})
    user.write_config(GENERAL)
    kept = recording_options("a.webm", {})
    assert (kept["audio"], kept["codec"], kept["segment"]) == ("system", False, False)
