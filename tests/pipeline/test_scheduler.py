"""The scheduler, driven by a made-up clock, screen and encoder."""

import itertools
import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder.config.spec import TimingSpec
from recorder.pipeline.scheduler import Bottleneck, Scheduler

START = 1000.0  # The clock and the file must not be confused.


class Run:
    """`frames` holds each frame's time in the file, and how many changes it shows."""

    def __init__(self, timing, changes=(), busy=lambda time: False):
        self.scheduler, self.now, self.wakeups = Scheduler(timing), START, 0
        self._changes, self._seen, self._busy = [START + at for at in sorted(changes)], 0, busy
        self.frames, self.ticks, self.ended = [], [], False
        self._submit(self.scheduler.first_frame())
        self.scheduler.resume(self.now)

    def _submit(self, ticks):
        self.ticks += ticks
        self.frames += [(float(tick * self.scheduler.time_base), self._seen) for tick in ticks]

    def _capture(self):
        before, self._seen = self._seen, sum(at <= self.now for at in self._changes)
        return self._seen > before

    def until(self, seconds):
        scheduler = self.scheduler
        while self.now < START + seconds and not self.ended:
            news_at = self._changes[self._seen] if self._seen < len(self._changes) else math.inf
            if (wake_at := scheduler.wake_at(self.now, news_at)) > self.now:
                self.now = min(wake_at + 1e-7, START + seconds)
                self.wakeups += 1
            self._submit(scheduler.overdue(self.now))
            if scheduler.is_due(self.now, has_news := news_at <= self.now):
                has_changed = has_news and self._capture()
                bottleneck = Bottleneck.ENCODER if self._busy(self.now - START) else None
                self._submit(scheduler.grabbed(self.now, self.now, has_changed, bottleneck))
            self.ended = scheduler.is_over(self.now)
        return self

    def flush(self, final=False):
        self._submit(self.scheduler.overdue(self.now))
        has_changed = self.scheduler.may_grab(self.now) and self._capture()
        self.now, ticks = self.scheduler.flush(self.now, has_changed, may_wait=not final)
        self._submit(ticks)
        return self

    def pause(self, seconds):
        self.flush().scheduler.timeline.pause(self.now)
        self.until(self.now - START + seconds)
        self.scheduler.resume(self.now)
        return self

    @property
    def times(self):
        return [time for time, _ in self.frames]


def timing(fps=60, **rest):
    return TimingSpec(Fraction(fps), **{"heartbeat": 0.5} | rest)


def test_a_still_screen_makes_only_heartbeats_and_sleeps_between_them():
    run = Run(timing()).until(10.2)
    assert run.times == pytest.approx([n / 2 for n in range(21)]) and run.wakeups < 45


def test_without_a_heartbeat_only_changes_make_frames():
    assert Run(timing(heartbeat=None), [3.0]).until(10).frames == [(0, 0), (3, 1)]


def test_a_change_that_waits_for_a_slot_keeps_its_time():
    run = Run(timing(heartbeat=None), [1.0], busy=lambda time: time < 2).until(3)
    assert run.frames == [(0, 0), (1, 1)] and not any(run.scheduler.dropped.values())


def test_a_change_that_a_later_one_replaces_is_dropped():
    run = Run(timing(heartbeat=None), [1.0, 1.2, 1.5], busy=lambda time: time < 2).until(3)
    assert run.frames == [(0, 0), (1.5, 3)] and run.scheduler.dropped[Bottleneck.ENCODER] == 2


def test_a_stream_repeats_each_change_at_once():
    run = Run(timing(heartbeat=5, repeat_changes=True), [1.0]).until(2)
    assert run.ticks == [0, 1, 60, 61]


def test_a_constant_rate_has_every_tick():
    run = Run(timing(25, constant_rate=True, heartbeat=0.0, duration=2), [0.31]).until(9)
    assert run.flush(final=True).ticks == list(range(50))


def test_paused_time_makes_no_frames():
    run = Run(timing(), [0.2]).until(1.1).pause(100).until(102.1).flush(final=True)
    assert run.times[-1] == pytest.approx(2.1, abs=0.02) and len(run.frames) < 9


@pytest.mark.parametrize("segment", [None, 4000, 4 * 3600])
def test_no_frame_lasts_for_hours_however_long_nothing_is_asked(segment):
    run = Run(timing(segment=segment))
    run.now += 30 * 3600
    gaps = [b - a for a, b in itertools.pairwise(run.flush().times)]
    assert min(gaps) > 0 and max(gaps) <= 1.5 * 3600 and run.times[-1] == 30 * 3600
    assert not segment or set(range(0, 30 * 3600 * 60, segment * 60)) <= set(run.ticks)


def test_frames_out_of_turn_never_run_ahead_of_the_clock():
    run = Run(timing(2, constant_rate=True, heartbeat=0.0), [n / 100 for n in range(1, 40)])
    for step in range(1, 40):
        assert run.until(step / 100).flush().times[-1] <= run.now - START


FPS = st.sampled_from([Fraction(2), Fraction(15), Fraction(30000, 1001), Fraction(144)])
CHANGES = st.lists(st.floats(0.001, 6), max_size=40)
BUSY = st.tuples(st.floats(0, 5), st.floats(0, 1))


@given(FPS, CHANGES, BUSY, st.lists(st.floats(0, 6), max_size=4), st.sampled_from([None, 1, 2.5]))
def test_whatever_happens_ticks_rise_and_the_last_change_arrives(fps, changes, busy, marks, cut):
    tick = Scheduler(timing(fps)).time_base
    segment = cut and float(round(cut / tick) * tick)
    run = Run(timing(fps, segment=segment), changes, lambda t: 0 <= t - busy[0] < busy[1])
    for at in sorted(marks):
        run.until(at).flush()
    run.until(7).flush(final=True)
    assert all(a < b for a, b in itertools.pairwise(run.ticks))
    assert run.frames[-1][1] == len(changes) and 7 - tick <= run.times[-1] + 1e-6 < 7 + 2 * tick
    assert max(b - a for a, b in itertools.pairwise(run.times)) < 0.5 + busy[1] + 2 / fps
    if segment:
        step = round(segment / tick)
        for boundary in range(step, run.ticks[-1] + 1, step):
            assert {boundary - 1, boundary} <= set(run.ticks)


@given(FPS, CHANGES)
def test_each_change_is_in_the_file_within_one_frame_interval_and_never_early(fps, changes):
    run = Run(timing(fps), changes).until(7)
    tick = run.scheduler.time_base
    for count, at in enumerate(sorted(changes), 1):
        shown = next(time for time, seen in run.frames if seen >= count)
        assert at - tick - 1e-6 <= shown <= at + 1 / fps + 1e-6
    slots = [int(time * fps + 1e-6) for time in run.times]
    assert len(set(slots)) == len(slots)


@given(FPS, CHANGES, BUSY, st.floats(0.01, 5))
def test_a_duration_is_met_to_the_tick(fps, changes, busy, duration):
    run = Run(timing(fps, duration=duration), changes, lambda t: 0 <= t - busy[0] < busy[1])
    run.until(7).flush(final=True)
    assert run.ended and run.times[-1] + run.scheduler.time_base - duration > -1e-5
    assert run.times[-1] < duration


def stalled(changes):
    """Nothing is looked at from 2 s to 4 s."""
    run = Run(timing(), changes).until(2)
    run.now += 2
    return run.until(6).scheduler


@pytest.mark.parametrize("changes", [[3], [1, 3, 5], [0.1, 2.5, 4.9], [1.7, 1.8, 1.9, 3]])
def test_a_delay_that_loses_no_change_drops_nothing(changes):
    scheduler = stalled(changes)
    assert scheduler.dropped[Bottleneck.CAPTURE] == 0 and scheduler.was_held_up


def test_a_delay_in_an_animation_drops_its_changes_and_not_the_slots():
    assert stalled([0.05 + n / 10 for n in range(60)]).dropped[Bottleneck.CAPTURE] in (18, 19, 20)
