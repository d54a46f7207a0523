"""`--verbose`, and what the logs hold."""

import re

import pytest

import recorder
from recorder.cli.main import recorder as commands
from recorder.config.parsers import redacted
from recorder.sources.portal.stream import Stream
from rig.patches import patch
from rig.portal import Gnome
from rig.receivers import Nginx
from rig.waiting import until
from rig.x11 import Xvfb

KEY = "s3cr3tk3y"


def assert_explains(log):
    for choice in ("source: X11", "converter: cpu", "encoder: "):
        assert re.search(f"{choice}.*because", log), log


@pytest.mark.parametrize("verb", ["record", "start"])
def test_each_choice_and_ffmpegs_lines(screen, user, verb):
    assert user.run(verb, "a.mp4", "--duration=0.1").stderr == ""
    log = user.run(verb, "b.mp4", "--duration=0.1", "--verbose").stderr
    assert_explains(log)
    assert "ffmpeg" in log and "libx264: " in log and "PyAV" in log


def test_the_daemon_logs_its_choices_without_being_asked(x11):
    x11.start("a.mp4")
    log = x11.user.daemon_log()
    assert_explains(log)
    assert "DEBUG" not in log


def test_a_verbose_daemon(screen, user):
    user.run("daemon", "--detach", "--verbose")
    assert user.run("start", "a.mp4").stderr == ""
    assert "libx264: " in user.daemon_log()


def test_it_is_a_flag_of_every_command_a_variable_a_key_and_a_keyword(screen, user):
    assert all("--verbose" in [*(p.opts[0] for p in c.params)] for c in commands.commands.values())
    assert "because" in user.run("screenshot", env={"RECORDER_VERBOSE": "1"}).stderr
    assert "because" in user.run("--verbose", "doctor").stderr
    script = "import recorder; recorder.record('a.mp4', verbose=True).stop()"
    assert_explains(user.spawn("-c", script, program="python").communicate()[1])
    user.write_config("verbose = true")
    assert_explains(user.run("start").stderr)
    assert user.run("start", "--no-verbose").stderr == ""


def test_a_failed_start_brings_its_log(user):
    assert "because the display" in user.error("start", "--display", ":4000", "--verbose")


@pytest.mark.parametrize("verb", ["record", "start", "screenshot"])
def test_a_fallback_is_said_once(log_in, user, verb):
    log_in(Xvfb(arguments=["-extension", "MIT-SHM"]))
    said = user.run(verb, *["--duration=0.1"] * (verb != "screenshot")).stderr
    assert said == "recorder: no MIT-SHM: pixels come over the socket\n"


@pytest.mark.own_daemon
def test_no_key_appears_however_verbose(x11, owned):
    nginx = owned(Nginx()).start()
    x11.user.run("daemon", "--detach", "--verbose")
    said = ""
    urls = f"{nginx.url}/{KEY}", f"{nginx.url}x/{KEY}?k={KEY}", f"rtsp://u:{KEY}@127.0.0.1:9/a"
    for url in urls:
        for verb in ("record", "start"):
            done = x11.user.run(verb, "--stream", url, "--duration=0.3", "--verbose", status=None)
            said += done.stdout + done.stderr
            until(lambda: not x11.client.status().recordings)
    said += x11.user.daemon_log()
    assert "recorder.outputs.stream" in said and KEY not in said


@pytest.mark.parametrize("line", [f"fname = {KEY}", f"cut short: {KEY[:6]}", f"/{KEY}_1", "p@ss"])
def test_a_key_is_hidden_wherever_it_is_quoted(line):
    hidden = redacted(f"error {line}", f"rtmp://u:p%40ss@host/app/{KEY}")
    assert hidden.startswith("error ") and KEY[:4] not in hidden and "ss" not in hidden


@pytest.mark.real_time
def test_an_exception_in_a_c_librarys_callback_is_raised(log_in, monkeypatch):
    log_in(Gnome())
    monkeypatch.setattr(Stream, "_read_picture", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        next(recorder.frames())


def test_an_exception_in_the_relay_is_logged(screen, user):
    patch(user, "sys.modules['pickle'] = None", "recorder.outputs.relay")
    arguments = "record", "--stream", "udp://127.0.0.1:9", "--verbose"
    process = user.spawn(*arguments)
    log = process.communicate(timeout=60)[1]
    assert "ModuleNotFoundError" in log and "the relay process failed" in log
