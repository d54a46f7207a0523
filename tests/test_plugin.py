"""The pytest plugin, in a pytest of its own."""

import os
from pathlib import Path
from xml.etree import ElementTree

import pytest

from rig.video import Video, probe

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


def run_pytest(user, *flags, source=SUITE):
    Path("test_it.py").write_text(source)
    env = {"PYTHONPATH": str(Path(__file__).parents[1])}
    process = user.spawn("--junitxml=report.xml", *flags, program="pytest", env=env)
    return process.communicate(timeout=120)[0]


def properties():
    cases = ElementTree.parse("report.xml").iter("testcase")
    return {
        case.get("name"): found.get("value") for case in cases for found in case.iter("property")
    }


def test_failed_tests_keep_their_videos(screen, user):
    report = run_pytest(user, "--record=failed")
    named = properties()
    assert set(named) == {"test_fails[a/b]", "test_fails[a_b]", "test_fails_at_teardown"}
    assert set(named.values()) == {str(path) for path in Path.cwd().glob("recordings/*")}
    assert len(set(named.values())) == 3 and all(path in report for path in named.values())
    path = named["test_fails[a_b]"]
    assert path.endswith("/test_it.py--test_fails[a_b].mp4") and Video(path).numbers[-3:] == [
        1,
        2,
        3,
    ]
    assert probe(path)["chapters"][1]["tags"]["title"] == "shown"


def test_each_worker_has_its_own_display(user):
    flags = ["--record=all", "--record-dir=v", "--record-virtual=320x200", "-n2"]
    run_pytest(user, *flags)
    named = properties()
    assert len(named) == len(os.listdir("v")) == 4
    assert {Video(path).size for path in named.values()} == {(320, 200)}
    titles = [probe(path)["chapters"][:1] for path in named.values()]
    assert len({chapter["tags"]["title"] for found in titles for chapter in found}) == 2


@pytest.mark.parametrize("flags", [[], ["-n1"]], ids=["alone", "xdist"])
def test_a_test_that_crashes_its_process(screen, user, flags):
    source = "import os\ndef test_it(recording): recording.mark(); os.kill(os.getpid(), 9)"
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
