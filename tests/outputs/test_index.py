"""`OUT.jsonl`."""

import os
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

import recorder
from rig import card
from rig.index import marks_in
from rig.video import index_rows, numbers_so_far, probe
from rig.waiting import until


def test_marks_leave_no_file_once_they_are_chapters_and_replace_none(x11):
    Path("a.mp4.jsonl").write_text("precious")
    x11.start("a.mp4")
    x11.client.mark("one")
    assert marks_in("a.mp4_2.jsonl") == ["one"]
    x11.client.stop()
    assert sorted(os.listdir()) == ["a.mp4", "a.mp4.jsonl", "run"]
    assert len(probe("a.mp4")["chapters"]) == 1 and Path("a.mp4.jsonl").read_text() == "precious"


def number_in(rgb):
    return card.read_counter(rgb[..., 1])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_the_index_and_frame_at(x11, name):
    x11.desktop.move_pointer(300, 200)
    before = datetime.now()
    x11.start(name, "--index")
    moments = {}
    for number in (1, 2, 3):
        x11.play([number])
        x11.run_for(0.05)
        moments[number] = datetime.now(), x11.client.mark(f"at {number}").time
        x11.run_for(0.05)
        if number == 2:
            x11.client.pause()
            in_pause = datetime.now()
            x11.client.resume()
    video = x11.stop()
    header, *notes = index_rows(name)
    frames = [row for row in notes if row["type"] == "frame"]
    assert header == {"format": "recorder-index", "version": 1}
    assert [row["time"] for row in frames] == pytest.approx(video.times, abs=0.001)
    assert (frames[0]["changed"], frames[0]["pointer"]) == ([[0, 0, 640, 360]], [300, 200])
    assert frames[-1]["wall"] - frames[-1]["monotonic"] == pytest.approx(
        time.time() - time.monotonic(), abs=0.1
    )
    others = [row["type"] for row in notes if row["type"] != "frame"]
    assert others == ["mark", "mark", "pause", "resume", "mark"]
    for number, whens in moments.items():
        assert [number_in(recorder.frame_at(name, when)) for when in whens] == [number] * 2
    assert np.abs(card.read_patches(recorder.frame_at(name, 0)) - card.PATCHES).max() <= 3
    for wrong in (before, in_pause, datetime(2100, 1, 1), 1000, -1):
        with pytest.raises(ValueError):
            recorder.frame_at(name, wrong)
    x11.record(name, "--overwrite", "--duration", "0.1")
    assert not os.path.exists(f"{name}.jsonl")


def test_the_index_and_its_marks_survive_kill_9(x11):
    pid = x11.start("a.mp4", "--index").pid
    x11.play([1])
    x11.client.mark("here")
    moment = datetime.now()
    until(lambda: 1 in numbers_so_far("a.mp4"), interval=0.1)
    os.kill(pid, 9)
    with open("a.mp4.jsonl", "a") as index:
        marks = [row["label"] for row in index_rows("a.mp4") if row.get("type") == "mark"]
        index.write('{"type":"fra')
    assert marks == ["here"] and number_in(recorder.frame_at("a.mp4", moment)) == 1
