"""The pytest plugin, in a pytest of its own."""

import json
import os
import subprocess
import sys
import sysconfig
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import Keys

from rig import card
from rig.manual import CHECKOUT
from rig.review_page import Page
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
    assert (
        "recordings/index.html" in report and '"totals":{"failed":2,"error":1,"passed":1}' in page
    )


AFTER_STILL_TESTS = """
import os, time, pytest
from rig.x11 import Painter

@pytest.mark.parametrize("number", range(3))
def test_still(number):
    time.sleep(1)

def test_fails():
    began, window = time.monotonic(), Painter(os.environ["DISPLAY"])
    window.draw_card(1)
    open("began", "w").write(str(time.time() - (time.monotonic() - began)))
    assert False

def test_last():
    pass
"""


def test_a_recording_that_still_tests_have_passed_on_holds_only_the_last_test(screen, user):
    run_pytest(user, "--record=failed", source=AFTER_STILL_TESTS)
    assert len(os.listdir("recordings")) == 3  # the page, the picture and the video
    path = "recordings/test_it.py--test_fails.mp4"
    assert titles_of(path) == ["set-up", "call", "failure"] and 1 in Video(path).numbers
    started = datetime.fromisoformat(probe(path)["format"]["tags"]["date"]).timestamp()
    assert -0.1 < float(Path("began").read_text()) - started < 1  # The test before takes that long.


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
    Path("recordings").mkdir()
    Path("recordings/index.html").write_text('<meta name="generator" content="recorderd">stale')
    report = run_pytest(user, "--record=failed", *flags, source=source)
    assert all("stale" not in page.read_text() for page in Path("recordings").glob("*.html"))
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
        *("attempt 3: set-up", "call", "passed"),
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


RUN = """
import os, pytest
from rig.x11 import Painter
attempts = []

@pytest.fixture
def window():
    painter = Painter(os.environ["DISPLAY"])
    yield painter
    painter.close()

@pytest.mark.flaky(reruns=1)
def test_a_flaky(window):
    attempts.append(window.draw_card(len(attempts) + 1))
    assert len(attempts) == 2

@pytest.mark.xfail(reason="not built yet")
def test_b_known():
    assert False

@pytest.mark.parametrize("number", [10, 9])
def test_c_total(window, number):
    window.draw_card(number)
    print("<b>the basket</b> is empty")
    assert number == 0, "wrong total"

@pytest.mark.record(False)
def test_d_private():
    raise KeyError("user")

def test_e_crash(window, recording):
    window.draw_card(5)
    recording.mark()
    os.kill(os.getpid(), 9)

def test_f_passes():
    pass
"""


def test_the_page_says_why_each_test_failed(screen, user, any_browser):
    run_pytest(user, "--record=failed", "-n1", source=RUN)
    page = Page(any_browser, Path("recordings/index.html").absolute().as_uri())
    assert page["h1"].text == "test_it.py::test_c_total[9]" and page.shows(9)
    assert "wrong total" in page[".message"].text and page[".place"].text == "test_it.py:25"
    assert all(words in page["#report"].text for words in ("assert number == 0", "<b>the basket"))
    assert "failed here" in page["#moments [aria-current]"].text
    assert page.texts("#totals button") == [
        *("4 failed", "1 passed on a rerun", "1 expected to fail", "1 passed")
    ]
    page.press("j", "j")
    assert "record(False)" in page["#problem"].text and "KeyError" in page[".message"].text
    page.press("j")
    assert page[".message"].text.startswith("worker 'gw0' crashed") and page.shows(5)
    page.press("j")
    assert page.shows(1, ".pair .still") and page.shows(2, ".pair .still", 1)
    page.press("/", "TOTAL [10")
    assert len(page.all("nav li > button")) == 1
    page.press(Keys.BACKSPACE * 9)
    page["#totals .xfailed"].click()
    assert "not built yet" in "".join(page.texts("nav li > button"))
    assert len(page.all("nav li > button")) == 1


def test_an_error_at_collection_is_on_the_page(screen, user):
    run_pytest(user, "--record=failed", source="import absent")
    message = '"message":"ModuleNotFoundError: No module named'
    assert message in Path("recordings/index.html").read_text()


def test_the_page_shows_no_more_than_pytests_own_report(screen, user):
    source = "def test_it():\n    print('tok' + 'en')\n    local_name = 1\n    assert 0"
    run_pytest(user, "--record=failed", "--show-capture=no", "--tb=no", source=source)
    page = Path("recordings/index.html").read_text()
    assert "assert 0" in page and "token" not in page and "local_name" not in page


TOOLKITS = {
    "qt": """
from PyQt5 import QtCore, QtTest, QtWidgets
application = QtWidgets.QApplication([])
window = QtWidgets.QPushButton(flat=True)
window.clicked.connect(lambda: window.setStyleSheet("background: #ff0000; border: 0"))
window.resize(200, 200), window.show()
QtTest.QTest.qWaitForWindowExposed(window)
def test_it():
    QtTest.QTest.mouseClick(window, QtCore.Qt.LeftButton)
    assert False
""",
    "tk": """
import tkinter
window = tkinter.Tk()
window.update()
def test_it():
    window.configure(background="#ff0000")
    assert False
""",
    "gtk": """
import gi
gi.require_version("Gtk", "3.0")
from gi.repository import Gdk, Gtk
window = Gtk.Window()
window.show_all()
while Gtk.events_pending():
    Gtk.main_iteration()
def test_it():
    window.override_background_color(0, Gdk.RGBA(1, 0, 0))
    assert False
""",
}


@pytest.mark.slow
@pytest.mark.parametrize("toolkit", TOOLKITS)
def test_the_toolkit_of_the_test_draws_before_the_failures_picture(screen, user, toolkit):
    """The toolkits belong to the system's Python, which borrows our packages."""
    Path("test_it.py").write_text(TOOLKITS[toolkit])
    code = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r}); import sys, pytest"
    code += f"; sys.executable = {sys.executable!r}; pytest.main(['--record=failed'])"
    report = user.spawn("-c", code, program="/usr/bin/python3").communicate()
    (picture,) = Path("recordings").glob("*.png")
    assert tuple(np.array(Image.open(picture))[100, 100, :3]) == (255, 0, 0), report


def test_a_window_that_does_not_fit_the_virtual_display_is_named(user):
    source = "from rig.x11 import Painter\ndef test_it():\n"
    source += "    window = Painter(None, (0, 0, 320, 260), title='Shop')\n"
    source += "    window.draw_card()\n    assert False"
    report = run_pytest(user, "--record=failed", "--record-virtual=320x200", source=source)
    words = "the window 'Shop' (320x260+0+0) does not fit the display of 320x200"
    assert words in report and words in Path("recordings/index.html").read_text()
