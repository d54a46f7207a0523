"""The pytest plugin, in a pytest of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from rig import card
from rig.manual import CHECKOUT
from rig.video import Video, probe
from rig.wayland import Sway

SUITE = """
import os, pytest
from rig.x11 import Painter

@pytest.fixture
def window():
    painter = Painter(os.environ["DISPLAY"])
    painter.draw_card(1)
    yield painter
    painter.show(3)

def test_passes(window):
    pass

@pytest.mark.parametrize("text", ["a/b", "a_b"])
def test_fails(window, recording, text):
    recording.mark(os.environ["DISPLAY"])
    window.show(2)
    recording.mark("shown")
    assert False

@pytest.fixture
def broken():
    yield
    raise RuntimeError

def test_fails_at_teardown(broken):
    pass
"""


def run_pytest(user, *flags, source=SUITE, path=()):
    Path("test_it.py").write_text(source)
    env = {"PYTHONPATH": os.pathsep.join(map(str, [*path, CHECKOUT]))}
    process = user.spawn(
        "-Pm", "pytest", "--junitxml=report.xml", *flags, program="python", env=env
    )
    return process.communicate(timeout=120)[0]


def properties():
    cases = ElementTree.parse("report.xml").iter("testcase")
    return {
        case.get("name"): found.get("value")
        for case in cases
        for found in case.iterfind(".//property[@name='recording']")
    }


def titles_of(path):
    return [chapter["tags"]["title"] for chapter in probe(path)["chapters"]]


def test_failed_tests_keep_their_videos(screen, user):
    report = run_pytest(user, "--record=failed")
    named = properties()
    assert set(named) == {"test_fails[a/b]", "test_fails[a_b]", "test_fails_at_teardown"}
    assert set(named.values()) == {str(path) for path in Path.cwd().glob("recordings/*.mp4")}
    assert len(set(named.values())) == 3 and all(path in report for path in named.values())
    path = named["test_fails[a_b]"]
    assert path.endswith("/test_it.py--test_fails[a_b].mp4") and Video(path).numbers[-3:] == [
        1,
        2,
        3,
    ]
    assert titles_of(path) == ["set-up", "call", screen.name, "shown", "failure"]
    page = Path("recordings/index.html").read_text()
    assert "recordings/index.html" in report and page.count('"verdict":"failed"') == 3


def test_each_worker_has_its_own_display(user):
    flags = ["--record=all", "--record-dir=v", "--record-virtual=320x200", "-n2"]
    run_pytest(user, *flags)
    named = properties()
    assert len(named) == len(list(Path("v").glob("*.mp4"))) == 4
    assert {Video(path).size for path in named.values()} == {(320, 200)}
    assert len({title for path in named.values() for title in titles_of(path) if ":" in title}) == 2


@pytest.mark.parametrize("flags", [[], ["-n1"], ["-n1", "--dist=loadgroup"]], ids=str)
def test_a_test_that_crashes_its_process(screen, user, flags):
    source = "import os, pytest\n@pytest.mark.xdist_group('g')\n"
    source += "def test_it(recording): recording.mark(); os.kill(os.getpid(), 9)"
    report = run_pytest(user, "--record=failed", *flags, source=source)
    path = Path("recordings/test_it.py--test_it.mp4").absolute()
    assert Video(path).numbers == [0] and probe(path)["chapters"]
    assert not flags or str(path) in report


def test_without_the_flag_nothing_is_loaded(user):
    source = (
        "import sys\ndef test_it(recording):\n    recording.mark('x')\n"
        "    assert not {'av', 'zmq', 'msgspec', 'recorder.config.options'} & set(sys.modules)\n"
    )
    assert "1 passed" in run_pytest(user, source=source) and not os.path.exists("recordings")


def test_with_no_display_the_tests_run_and_the_report_says_why(user):
    report = run_pytest(user, "--record=all", source="def test_it(recording): recording.mark()")
    assert "1 passed" in report and "not recorded: there is no display" in report


BRIEF = """
import os, pytest
from rig.x11 import Painter

@pytest.fixture
def window():
    painter = Painter(os.environ["DISPLAY"])
    painter.draw_card(1)
    yield painter
    painter.close()

@pytest.mark.parametrize("number", range(2, 12))
def test_it(window, number):
    window.show(number)
    assert False
"""


def test_the_failing_state_is_in_the_video_and_the_picture_however_brief(screen, user):
    user.write_config("fps = 5")
    run_pytest(user, "--record=failed", source=BRIEF)
    for number in range(2, 12):
        path = Path(f"recordings/test_it.py--test_it[{number}].mp4")
        assert number in Video(path).numbers
        assert card.read_counter(np.array(Image.open(path.with_suffix(".png")))[..., 1]) == number
    run_pytest(user, "--record=failed", source=BRIEF.replace("False", "True"))
    assert os.listdir("recordings") == []


FLAKY = """
import os, pytest
from rig.x11 import Painter
attempts = []

def test_flaky():
    attempts.append(Painter(os.environ["DISPLAY"]))
    attempts[-1].draw_card(len(attempts))
    assert len(attempts) == 3

@pytest.mark.record(False)
def test_private():
    assert False
"""
COPYING = """
import shutil

def pytest_recording_saved(item, path):
    shutil.copy(path, f"{item.name}.copy")
"""


def test_reruns_hooks_and_reports(screen, user):
    Path("conftest.py").write_text(COPYING)
    Path("pytest.ini").write_text("[pytest]\nrecord = failed\nrecord_dir = out/videos")
    flags = ["--reruns=2", "--strict-markers", "--html=out/report.html", "--alluredir=allure"]
    report = run_pytest(user, *flags, source=FLAKY)
    path = "out/videos/test_it.py--test_flaky.mp4"
    assert f"{path}  (passed on a rerun)" in report and "Warning" not in report
    assert sorted(os.listdir("out/videos")) == [
        "index.html",
        Path(path).name,
        f"{Path(path).stem}.png",
    ]
    assert Video("test_flaky.copy").numbers == Video(path).numbers == [0, 1, 2, 3]
    assert titles_of(path) == [
        *("set-up", "call", "failure", "attempt 2: set-up", "call", "failure"),
        *("attempt 3: set-up", "call"),
    ]
    html = Path("out/report.html").read_text()
    assert "./videos/test_it.py--test_flaky.mp4" in html and list(Path("out/assets").glob("*.png"))
    results = [json.loads(one.read_text()) for one in Path("allure").glob("*-result.json")]
    attached = {
        one["type"]: one["source"] for result in results for one in result.get("attachments", ())
    }
    assert (
        Video(Path("allure", attached["video/mp4"])).numbers[:2] == [0, 1]
        and "image/png" in attached
    )


OWN_DISPLAY = """
import os, pytest
from pyvirtualdisplay import Display
from rig.x11 import Painter

@pytest.fixture
def display():
    with Display(size=(400, 300), use_xauth=True):
        yield

def test_own(display, kept=[]):
    kept.append(Painter(os.environ["DISPLAY"]))
    kept[0].draw_card(7)
    assert False

def test_headless():
    assert False
"""


def test_the_display_of_a_fixture_is_recorded_and_an_empty_video_is_named(screen, user):
    report = run_pytest(user, "--record=failed", source=OWN_DISPLAY)
    video = Video("recordings/test_it.py--test_own.mp4")
    assert video.size == (400, 300) and 7 in video.numbers and "not recorded" not in report
    assert "test_headless.mp4  (nothing changed" in report and "test_own.mp4  (" not in report


def test_a_plugin_that_has_our_flag_keeps_it(screen, user):
    Path("other.py").write_text(
        "def pytest_addoption(parser):\n"
        "    parser.getgroup('other').addoption('--record', '--rec', action='store_true')"
    )
    source = "def test_it(request): assert request.config.getoption('record')"
    assert "1 passed" in run_pytest(user, "-pother", "--record", source=source, path=["."])
    assert not os.path.exists("recordings")
    assert "1 failed" in run_pytest(user, "-pother", "-orecord=failed", source=source, path=["."])
    assert Video("recordings/test_it.py--test_it.mp4").numbers == [0]


@pytest.mark.slow
def test_under_pytest_8_3_with_pytest_xvfb_beside_a_wayland_desktop(user, log_in):
    packages = ["pytest==8.3.*", "pytest-xvfb"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "-t", "old", *packages], check=True
    )
    log_in(Sway())
    report = run_pytest(user, "--record", "failed", "test_it.py", source=BRIEF, path=["old"])
    video = Video("recordings/test_it.py--test_it[2].mp4")
    assert "pytest-8.3" in report and video.size == (800, 600) and 2 in video.numbers


CASE = """
import os, unittest
from rig.x11 import Painter

class Case(unittest.TestCase):
    def test_it(self):
        self.window = Painter(os.environ["DISPLAY"])
        self.window.draw_card(7)
        self.fail()

    def tearDown(self):
        self.window.close()
"""


def test_a_test_cases_failure_is_seen_before_its_teardown(screen, user):
    Path("test_case.py").write_text(CASE)
    checkout = {"PYTHONPATH": str(CHECKOUT)}
    assert user.spawn("--record=failed", program="pytest", env=checkout).wait() == 1
    (picture,) = Path("recordings").glob("*.png")
    assert card.read_counter(np.asarray(Image.open(picture).convert("L"))) == 7


def test_a_folder_that_exists_hides_no_conftest(screen, user):
    Path("tests").mkdir(), Path("out").mkdir()
    Path("tests/conftest.py").write_text("def pytest_addoption(parser): parser.addoption('--own')")
    flags = "--own=x", "--record=all", "--record-dir", "out"
    assert "1 passed" in run_pytest(user, *flags, source="def test_it(): pass")


NO_SLEEP = """
import time

def test_it(monkeypatch):
    monkeypatch.setattr(time, "sleep", None)
    assert False
"""


def test_a_test_may_take_sleep_away(screen, user):
    assert "1 failed" in run_pytest(user, "--record=failed", source=NO_SLEEP)
    assert Path("recordings/test_it.py--test_it.png").exists()
