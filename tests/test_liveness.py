"""What counts toward a deadline, and what does not."""

from recorder.system.liveness import PROBE_INTERVAL, Sample, Stall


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
