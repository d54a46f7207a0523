"""Runs each example of the manual, and judges what it printed and the files that it left."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import recorder
from recorder.config.resolve import checked_login_names
from rig import card
from rig.manual import BLOCKS
from rig.receivers import free_port
from rig.sound import PulseAudio, Sound
from rig.video import Video, chapters, index_rows

CARD = card.picture(640, 360)
DATED = "Videos/Recordings/*.mp4"
JUDGES = {}


def judges(block):
    return lambda judge: JUDGES.setdefault(block, judge)


def only(pattern):
    (path,) = Path().glob(pattern)
    return path


def titles(path):
    return [title for title, _ in chapters(path)]


def shows_card(path, size=(640, 360)):
    video = Video(path)
    return (video.size, video.numbers) == (size, [0])


def picture(path):
    return np.array(Image.open(path).convert("RGB"))


@judges("README.md-0")
def _(printed):
    assert shows_card("a.mp4") and titles("a.mp4") == ["logged in"]
    assert Video("test.mp4").size == (1280, 720) and Video("test.mp4").duration >= 1
    assert shows_card(only(DATED)) and printed.endswith(f"{only(DATED)}\n")


@judges("README.md-1")
def _(printed):
    assert shows_card("b.mp4", (320, 240)) and titles("b.mp4") == ["step 1"]
    assert printed == "0.0 (360, 640, 3)\n"


@judges("agents.md-0")
def _(printed):
    shapes = re.escape("(720, 1280, 3) (720, 1280, 3)")
    assert re.fullmatch(
        rf"mark \S+ None {shapes}\nclick \S+ \(100, 200\) {shapes}\n/\S+/run.html\n", printed
    )
    assert titles("short.mp4") == ["click OK"] and "click OK" in Path("run.html").read_text()


@judges("agents.md-1")
def _(printed):
    assert (picture("now.png")[30:] == CARD[30:]).all()


@judges("bug-report.md-0")
def _(printed):
    assert titles("short.mp4") == ["Save does nothing"]
    assert Video("bug.gif").size == (640, 360) and picture("bug.png").shape == (360, 640, 3)


@judges("clip.md-0")
def _(printed):
    durations = [Video(f"{name}.mp4").duration for name in ("run", "part", "chat")]
    assert durations == [2, 1, 0.5] and shows_card("part.mp4") and shows_card("chat.mp4")
    assert (Video("edit.mov").size, Video("edit.mov").duration) == ((320, 200), 0.5)
    assert np.abs(card.read_patches(picture("moment.png")) - card.PATCHES).max() <= 4


@judges("clip.md-1")
def _(printed):
    assert printed.endswith("/part.webm 0.5 []\n") and shows_card("part.webm")


@judges("review.md-0")
def _(printed):
    assert printed.endswith("/run.html\n") and '"./run.mp4"' in Path("run.html").read_text()


@judges("containers.md-0")
def _(printed):
    assert shows_card("videos/job-1/run.mp4")


@judges("files.md-0")
def _(printed):
    assert shows_card("piped.mkv") and Video("piped.mkv").duration == pytest.approx(1, abs=0.02)


@judges("files.md-1")
def _(printed):
    assert shows_card(segment := only("kiosk/*.mp4")) and printed.endswith(f"{segment}\n")


@judges("files.md-2")
def _(printed):
    assert (picture("bug.gif") == CARD[:240, :320]).all()


@judges("files.md-3")
def _(printed):
    assert (picture(only("shots/*"))[30:] == CARD[30:]).all()


@judges("index.md-0")
def _(printed):
    assert re.findall("title=(.*)", printed) == ["Questions & answers", "Mark 2"]


@judges("index.md-1")
def _(printed):
    assert shows_card("run.mp4") and titles("run.mp4") == ["failed"]


@judges("input.md-0")
def _(printed):
    assert printed.count('"position":[200,100]') == 2
    assert "".join(row["text"] for row in index_rows("run.mp4", "key")) == "hello"


@judges("input.md-1")
def _(printed):
    assert "click left at 200,100" in printed and picture("dataset/000001-after.png").any()


@judges("kiosk.md-1")
def _(printed):
    assert "OK lobby: recording" in printed and shows_card(only("kiosk/lobby-*.mp4"))
    assert "RECORDER OK - lobby" in printed and "recorder_ok 1" in Path("recorder.prom").read_text()


@judges("live.md-0")
def _(printed):
    assert shows_card("talk.mp4")


@judges("live.md-1")
def _(printed):
    segment = only("web/*.ts")
    assert segment.name in Path("web/live.m3u8").read_text() and shows_card(segment)
    assert segment.stat().st_mode & 0o777 == 0o644


@judges("opengl.md-0")
def _(printed):
    reds = [shot.rgb[0, 0, 0] for shot in Video("game.mp4").shots]
    assert reds == pytest.approx([255 * n / 30 for n in range(30)], abs=4)


@judges("opengl.md-1")
def _(printed):
    video = Video("made.mp4")
    assert [(shot.luma[10] > 128).sum() for shot in video.shots] == list(range(0, 1200, 20))
    assert video.duration == 2 and titles("made.mp4") == ["full"]


@judges("opengl.md-2")
def _(printed):
    assert [line.split()[0] for line in printed.splitlines()] == list("0123456789")


@judges("protocol.md-0")
def _(printed):
    assert printed.endswith("recording\nstopped\n") and shows_card("a.mp4")


@judges("replay.md-0")
def _(printed):
    assert shows_card("bug.mp4") and shows_card(only(DATED))


@judges("audio.md-0")
def _(printed):
    assert [Sound("call.mkv", track).title for track in (0, 1)] == ["system", "mic"]
    assert "speakers.monitor" in printed and "room.monitor" in printed


@judges("sources.md-0")
def _(printed):
    for name in ("notes.mp4", "own.mp4"):  # An xterm is smaller than the screen, and white.
        assert Video(name).size < (640, 360) and max(s.luma.mean() for s in Video(name).shots) > 200


@judges("sources.md-1")
def _(printed):
    expected = CARD.copy()
    expected[:30, :400] = expected[100:150, 20:220] = 0
    assert (picture("masked.png")[:, :600] == expected[:, :600]).all()


@judges("tests.md-0")
def _(printed):
    assert "1 passed" in printed and "about to click" in titles(only("recordings/*.mp4"))


@judges("tests.md-1")
def _(printed):
    assert printed == "" and not Path("run.mp4").exists()  # The command did not fail.


@judges("text.md-0")
def _(printed):
    assert re.search(r"run.mp4 at 1\.\d+ s .* Card reader error", printed)
    assert picture("error.png")[:24, :140].std() > 30


@judges("text.md-1")
def _(printed):
    assert printed.startswith("Order placed (2, ")


@judges("text.md-2")
def _(printed):
    assert recorder.find("x7Kq92", "login.mp4") and not recorder.find("x7Kq92", "public.mp4")


@judges("usage.md-0")
def _(printed):
    assert re.search("left.*paused", printed) and re.search("right.*recording", printed)
    assert np.abs(Video("right.mkv").last.rgb - CARD[:, 320:])[30:].mean() < 2


@judges("usage.md-2")
def _(printed):
    assert printed.endswith("/c.mp4\n") and titles("c.mp4") == ["logged in"]


@judges("usage.md-1")
def _(printed):
    assert Video("d.mp4").size == (640, 480)


@pytest.mark.parametrize("name", [name for name, one in BLOCKS.items() if one.language != "toml"])
def test_an_example_does_what_it_says(screen, user, log_in, name):
    language, text = BLOCKS[name]
    if "--audio" in text:
        log_in(PulseAudio())
    text = re.sub(r"(?<=127\.0\.0\.1:)\d+", str(free_port(2)), text)
    process = user.spawn("-ec" if language == "sh" else "-c", text, program=language)
    printed, errors = process.communicate(timeout=60)
    assert process.returncode == 0, errors
    JUDGES[name](printed)


@pytest.mark.parametrize("name", [name for name, one in BLOCKS.items() if one.language == "toml"])
def test_a_config_example_is_taken_whole(user, name):
    user.write_config(BLOCKS[name].text)
    assert checked_login_names() == re.findall(r"\[recordings\.(\w+)", BLOCKS[name].text)
