"""The config file, the environment and the flags, and which of them wins."""

import os
import re
import tomllib

import pytest

from recorder.config import layers, paths
from recorder.config.options import OPTIONS, Options


def test_options_from_the_environment(screen, user):
    user.write_config("size = '100x100'\nfps = 5\nindex = true\n")
    user.env |= {"RECORDER_SIZE": "320X180", "RECORDER_MASK": "0,0 9x9; 9x9+50+50"}
    user.env |= {"RECORDER_CODEC": "", "RECORDER_INDEX": "false", "RECORDER_AUDIO": "off"}
    shown = user.json("config")["settings"]
    assert shown["size"] == {"value": "320X180", "origin": "RECORDER_SIZE"}
    assert user.json("start", "a.mp4")["width"] == 320 and not os.path.exists("a.mp4.jsonl")
    assert user.json("start", "b.mp4", "--size", "64x64")["width"] == 64
    del user.env["RECORDER_SIZE"]  # the daemon has not kept its first caller's
    assert user.json("start", "c.mp4")["width"] == 100
    for name, value in {"RECORDER_FPS": "fast", "RECORDER_REGION": ""}.items():
        assert name in user.error("start", status=2, env={name: value})


def test_the_example_holds_the_defaults_and_every_key():
    text = paths.packaged("config.toml")
    defaults = {key: one.default for key, one in OPTIONS.items() if one.default is not None}
    assert tomllib.loads(text) == defaults
    uncommented = tomllib.loads(re.sub(r"^# (\w+ = |\[)", r"\1", text, flags=re.M))
    assert uncommented.keys() - {"recordings", "daemon"} == OPTIONS.keys()
    for key, option in OPTIONS.items():
        option.read(key, uncommented[key])


def test_a_config_as_windows_saves_it(user):
    user.write_config(b'\xef\xbb\xbffps = "30"\r\ncodec = "H264"\r\nduration = 01:30:00\r\n')
    options = Options.parse(layers.merged({}))
    assert (options.fps, options.codec, options.duration) == (30, "h264", 5400)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("max-size = '1G'", "unknown key 'max-size'; the nearest is 'max_size'"),
        ("FPS = 3", "unknown key 'FPS'; the nearest is 'fps'"),
        ("fps = 'fast'", "fps 'fast': expected a rate"),
        ("fps = \n", "line 1"),
        ("fps = 30".encode("utf-16"), "not UTF-8"),
        pytest.param("#" * 2_000_000, "larger than 1 MiB", id="huge"),
    ],
)
def test_a_wrong_config_names_the_file_and_the_cause(user, content, words):
    path = user.write_config(content)
    for verb in ("config", "start"):
        message = user.error(verb, status=2)
        assert str(path) in message and words in message


def test_flags_beat_the_config_and_can_turn_it_off(screen, user):
    path = user.write_config("monitor = 'absent'\nsize = '320x180'\noverwrite = true\n")
    shown = user.json("config")["settings"]
    assert shown["size"] == {"value": "320x180", "origin": str(path)}
    assert shown["fps"] == {"value": 60, "origin": "default"}
    assert user.json("start", "a.mp4", "--region", "100x100+0+0")["width"] == 320
    assert user.json("start", "b.mp4", "--no-monitor", "--no-size")["width"] == 640
    assert "exists" in user.error("start", "b.mp4", "--no-monitor", "--no-overwrite")


def test_masks_add_up_unless_they_are_turned_off(user):
    user.write_config("mask = '1x1+0+0'")
    assert layers.merged({"mask": ["2x2+0+0", "1x1+0+0"]})["mask"] == ["1x1+0+0", "2x2+0+0"]
    assert Options.parse(layers.merged({"mask": False})).mask == ()
