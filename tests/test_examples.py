"""Runs what is in examples/."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rig.manual import CHECKOUT
from rig.video import Video, probe

EXAMPLES = CHECKOUT / "examples"


def test_glfw_window(screen, user):
    """Its red rises with its own clock for two seconds, so each frame says when it was drawn."""
    printed = user.python(EXAMPLES / "glfw_window.py", "a.mp4")
    shots = Video("a.mp4").shots
    assert printed.endswith(f"a.mp4 {len(shots)} frames\n") and len(shots) < 65
    reds = {round(shot.rgb[0, 0, 0]): shot.time for shot in reversed(shots)}  # Repeats come later.
    first = shots[0].rgb[0, 0, 0]
    assert len(reds) > 1
    assert abs(np.median([red - first - 127.5 * time for red, time in reds.items()])) < 40


def test_moderngl_headless(user):
    assert user.python(EXAMPLES / "moderngl_headless.py", "a.mp4").endswith("120 frames\n")
    video = Video("a.mp4")
    assert [np.argmax(shot.luma[180] > 128) for shot in video.shots] == list(range(0, 600, 5))


def test_shared_frames(user):
    lines = user.python(EXAMPLES / "shared_frames.py").splitlines()
    assert lines == [f"frame {n}: red is {10 * n}" for n in range(20)]


def test_live_analysis(screen, user):
    process = user.spawn(EXAMPLES / "live_analysis.py", "60", program="python")
    assert "640x360+0+0" in process.stdout.readline()
    screen.show(1)
    assert process.stdout.readline().split()[-2:] == ["16x16+16+16", "255"]


def test_agent_loop(user):
    assert user.python(EXAMPLES / "agent_loop.py", "out").endswith("out/run.html\n")
    rows = [
        json.loads(line) for line in Path("out/dataset/metadata.jsonl").read_text().splitlines()
    ]
    rows = [row for row in rows if row["type"] != "mark"]
    assert [row["text"] or row["position"] for row in rows] == [[200, 100], "seq 5", "Return"]
    assert "seq 5" not in Path("out/run.html").read_text()
    before, after = (
        np.array(Image.open(f"out/dataset/{rows[2][side]}"))[20:70, :20]
        for side in ("file_name", "after_file_name")
    )
    assert np.ptp(before[:, 3:]) < 50 < np.ptp(after[:, 3:])


@pytest.mark.slow
def test_in_browser(user):
    shutil.copy(EXAMPLES / "test_in_browser.py", ".")
    process = user.spawn("--record=failed", "--record-virtual=1280x720", program="pytest")
    assert "1 failed, 1 passed" in process.communicate(timeout=150)[0]
    (path,) = Path("recordings").glob("*.mp4")
    clicked = float(probe(path)["chapters"][0]["start_time"])
    golden = [
        s.time for s in Video(path).shots if np.abs(s.rgb[600, 600] - (255, 215, 0)).max() < 6
    ]
    assert "test_one_click_adds_two" in path.name and golden[0] > clicked
