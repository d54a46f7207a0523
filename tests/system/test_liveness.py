"""What counts toward a deadline, and what does not."""

import time

import pytest

from recorder.system.liveness import PROBE_INTERVAL, Sample, Stall
from rig.patches import SHORT_DEADLINES, Gate, shorten_deadlines
from rig.user import family
from rig.video import Video, mp4_boxes
from rig.waiting import until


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


def start_and_wedge(stage, target, spins=False):
    """Starts a recording with short deadlines, and then holds it up at `target`."""
    shorten_deadlines(stage.user)
    gate = Gate(stage.user, target, spins)
    stage.user.start_daemon()
    stage.start("a.mp4")
    stage.play([1])
    gate.shut()
    return gate


@pytest.mark.own_daemon
@pytest.mark.parametrize(
    ("target", "spins", "words"),
    [
        ("pipeline.feed.Feed.poll", False, "the render thread"),
        ("pipeline.feed.Feed.poll", True, "the render thread"),
        ("pipeline.encode.EncodeLoop._encode", False, "encoder"),
    ],
    ids=["render asleep", "render spinning", "encoder"],
)
def test_a_wedged_thread_ends_the_recording_and_its_file_is_closed(x11, target, spins, words):
    start_and_wedge(x11, target, spins)
    ended = until(lambda: x11.client.status().ended, 60, interval=0.2)[-1]
    assert (ended.state, ended.reason) == ("failed", "hung") and words in ended.error
    assert Video("a.mp4").numbers == [0, 1] and mp4_boxes("a.mp4")[-1] == "moov"
    assert ", in gated" in x11.user.daemon_log()


@pytest.mark.own_daemon
def test_a_wedged_writer_is_reported_and_does_not_hold_up_a_stop_for_ever(x11):
    start_and_wedge(x11, "outputs.file.FileWriter.write")
    assert next(x11.client.events(timeout=60))["event"] == "output_stalled"
    assert "disk" in x11.status().notes[0]
    assert "the disk made no progress" in x11.user.error("stop")


@pytest.mark.own_daemon
def test_ctrl_z_for_longer_than_the_deadline_while_the_encoder_lags(x11):
    gate = start_and_wedge(x11, "pipeline.encode.EncodeLoop._encode")
    pid, members = x11.status().pid, family(x11.client.status().pid)
    until(gate.is_holding)
    for member in members:
        member.suspend()
    gate.open()  # The encoder is in the middle of a step, and cannot see this yet.
    time.sleep(1.5 * max(SHORT_DEADLINES.values()))  # This is the fault itself.
    for member in members:
        member.resume()
    x11.play([12])
    x11.run_for(3 * SHORT_DEADLINES["PROBE_INTERVAL"])
    assert x11.status().pid == pid and x11.stop().last.number == 12
