"""What counts toward a deadline, and what does not."""

import os
import time
from pathlib import Path

import pytest

from recorder.system.liveness import PROBE_INTERVAL, Sample, Stall
from rig.user import family
from rig.video import Video, mp4_boxes
from rig.waiting import paced, until


def seconds_after(samples, interval=PROBE_INTERVAL, progress=lambda step: None):
    stall = Stall()
    for step, sample in enumerate(samples):
        stall.update(progress(step), sample, step * interval)
    return stall.seconds


def test_sleeping_and_spinning_count():
    assert seconds_after([Sample("S", 0)] * 11) == 10 * PROBE_INTERVAL
    assert seconds_after([Sample("R", cpu) for cpu in range(11)]) == 10


def test_waiting_for_a_core_and_being_stopped_do_not_count():
    assert seconds_after([Sample("R", 3)] * 100) == 0
    assert seconds_after([Sample("T", 3)] * 100) == 0


def test_time_in_which_the_observer_was_stopped_too_does_not_count():
    assert seconds_after([Sample("S", 0)] * 2, interval=3600) <= 2 * PROBE_INTERVAL


def test_progress_begins_the_count_anew():
    assert seconds_after([Sample("S", 0)] * 12, progress=lambda step: step // 5) == PROBE_INTERVAL


WEDGE = """
import os, sys, time
if "recorder.process.forkserver" in sys.orig_argv:
    import recorder.system.liveness
    from {module} import {owner}
    recorder.system.liveness.THREAD_DEADLINE = 3.0
    original = {owner}.{method}
    def wedged(*arguments):
        if os.path.exists(os.path.expanduser("~/wedge")):
            {how}
        return original(*arguments)
    {owner}.{method} = wedged
"""


def start_wedgeable(stage, target, how="time.sleep(1000)"):
    """The recording calls `how` before `target` for as long as the file `wedge` exists."""
    module, owner, method = f"recorder.{target}".rsplit(".", 2)
    text = WEDGE.format(module=module, owner=owner, method=method, how=how)
    Path("sitecustomize.py").write_text(text)
    stage.user.run("daemon", "--detach", env={"PYTHONPATH": os.getcwd()})
    pid = stage.start("a.mp4")["pid"]
    stage.play([1])
    Path("wedge").touch()
    return pid


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "how", "words"),
    [
        ("pipeline.capture.Feed.poll", "time.sleep(1000)", "the render thread"),
        ("pipeline.capture.Feed.poll", "while True: pass", "the render thread"),
        ("pipeline.encode.EncodeLoop._encode", "time.sleep(1000)", "encoder"),
    ],
    ids=["render asleep", "render spinning", "encoder"],
)
def test_a_wedged_thread_ends_the_recording_and_its_file_is_closed(x11, target, how, words):
    start_wedgeable(x11, target, how)
    ended = until(lambda: x11.client.status().ended, 60, interval=0.2)[-1]
    assert (ended.state, ended.reason) == ("failed", "hung") and words in ended.error
    assert Video("a.mp4").numbers == [0, 1] and mp4_boxes("a.mp4")[-1] == "moov"
    assert ", in wedged" in (x11.user.sockets / "daemon.log").read_text()


@pytest.mark.slow
def test_a_wedged_writer_is_reported_and_does_not_hold_up_a_stop_for_ever(x11):
    start_wedgeable(x11, "outputs.file.FileWriter.write")
    assert next(x11.client.events(timeout=60))["event"] == "output_stalled"
    assert "disk" in x11.status().notes[0]
    assert "the disk made no progress" in x11.user.error("stop")


@pytest.mark.slow
def test_ctrl_z_for_longer_than_the_deadline_while_the_encoder_lags(x11):
    pid = start_wedgeable(x11, "pipeline.encode.EncodeLoop._encode", "time.sleep(0.3)")
    for number in paced(range(2, 12), 30):
        x11.desktop.show(number)
    members = family(x11.client.status().pid)
    for member in members:
        member.suspend()
    time.sleep(12)  # This is the fault itself: longer than each deadline.
    for member in members:
        member.resume()
    Path("wedge").unlink()
    x11.play([12])
    x11.run_for(2 * PROBE_INTERVAL)
    assert x11.status().pid == pid and x11.stop().last.number == 12
