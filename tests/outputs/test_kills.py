"""What a kill or a power cut leaves on the disk."""

import json
import os
import random
import re
import signal
from datetime import datetime
from pathlib import Path

import psutil
import pytest

import recorder
from rig.index import marks_in
from rig.user import kill_all
from rig.video import (
    Video,
    assert_kill_cost_at_most_a_second,
    has_begun,
)
from rig.waiting import until


@pytest.mark.own_daemon
@pytest.mark.parametrize(
    "busy", [pytest.param(True, marks=pytest.mark.slow), False], ids=["busy", "still"]
)
def test_kill_9_of_everything_loses_at_most_a_second(stage, busy):
    stage = stage()
    names = ["a.mp4", "a.mkv", "a.webm"]
    for name in names:
        stage.start(name, "--name", name, "--fps", "30", "--index")
    stage.play([1], name="a.mp4")
    if busy:
        count = random.Random(os.environ.get("PYTEST_CURRENT_TEST")).randrange(35, 55)
        stage.play(range(2, count), rate=20, name="a.mp4")
    else:
        stage.wait_for_frames(4, "a.mp4")
    kill_all(stage.client.status().pid)
    for name in names:
        assert_kill_cost_at_most_a_second(name, is_still=not busy)


def test_kill_9_just_after_the_start_leaves_a_file_that_plays(x11):
    os.kill(x11.client.start("a.mp4").pid, signal.SIGKILL)
    assert x11.ended().reason == "crashed"
    assert Video("a.mp4").numbers == [0]


def test_data_is_synced_by_a_thread_that_writes_nothing(screen, user):
    def calls():
        return re.findall(r"^(\d+) +(\w+)\(\d+<.*a\.mp4>", Path("trace").read_text(), re.M)

    def syncs_by_other_threads():
        writers = {thread for thread, call in calls() if call == "pwrite64"}
        return [one for one, call in calls() if call == "fdatasync" and one not in writers]

    tracer = [
        "strace",
        "--seccomp-bpf",
        "-f",
        "-y",
        "-o",
        "trace",
        "-e",
        "trace=fdatasync,pwrite64",
    ]
    process = user.spawn("record", "a.mp4", prefix=tracer)
    until(lambda: has_begun("a.mp4") and len(syncs_by_other_threads()) >= 2, interval=0.2)
    psutil.Process(process.pid).children()[0].terminate()
    assert process.wait() == 0
    # The index is on the disk before the header points at it.
    assert [call for _, call in calls()[-3:]] == ["pwrite64", "fdatasync", "pwrite64"]


@pytest.mark.parametrize("arguments", ["a.mp4", "a.mkv", ". --segment=1h"])
def test_marks_survive_kill_9_without_an_index(x11, arguments):
    pid = x11.start(*arguments.split()).pid
    for label in ("one", "two"):
        x11.client.mark(label)
    os.kill(pid, signal.SIGKILL)
    (index,) = Path().glob("*.jsonl")
    assert marks_in(index) == ["one", "two"] and Video(index.stem).numbers == [0]


@pytest.mark.own_daemon
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_save_that_is_killed_leaves_nothing(x11, overwrite):
    os.mkdir("out")
    if overwrite:
        Path("out/a.mp4").write_text("precious")
    pid = x11.start("--replay=1m", "--index").pid
    x11.play(range(1, 9))
    command = "-f", "-o", "/dev/null", "-e", "inject=pwrite64:signal=KILL:when=6"
    tracer = x11.user.spawn(*command, "-p", psutil.Process(pid).ppid(), program="strace")
    assert "attached" in tracer.stderr.readline()
    assert "SIGKILL" in x11.user.error("save", "out/a.mp4", *["--overwrite"] * overwrite)
    assert [path.read_text() for path in Path("out").iterdir()] == ["precious"] * overwrite


@pytest.mark.slow
@pytest.mark.parametrize("call", ["linkat", "pwrite64", "fdatasync"])
@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_a_kill_at_a_boundary_leaves_nothing_outside_the_ledger(x11, call, count):
    pid = x11.start("out", "--segment=1", "--index").pid
    moment = datetime.now()
    x11.wait_for_frames(1)
    inject = f"inject={call}:signal=KILL:when={count}"
    x11.user.spawn("-f", "-o", "/dev/null", "-e", inject, "-p", pid, program="strace")
    assert x11.ended().reason == "crashed"
    listed = json.loads(Path("out/.segment.series").read_text())["files"]
    for path in Path("out").glob("[!.]*"):
        assert path.name.removesuffix(".jsonl") in listed
        assert path.suffix == ".jsonl" or Video(path).numbers == [0]
    assert recorder.frame_at("out", moment).shape == (360, 640, 3)
