"""An X server that does not answer."""

import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rig import card
from rig.patches import Gate, shorten_deadlines
from rig.sound import PulseAudio, Sound
from rig.video import Video
from rig.waiting import until


def test_stop_does_not_wait_for_a_frozen_server(x11):
    x11.start("a.mp4")
    x11.play([1])
    x11.desktop.process.send_signal(signal.SIGSTOP)
    try:
        x11.run_for(0.5)
        stopped = x11.client.stop()
    finally:
        x11.desktop.process.send_signal(signal.SIGCONT)
    assert (stopped.state, Video("a.mp4").numbers) == ("stopped", [0, 1])


@pytest.fixture
def freeze(screen):
    yield lambda: screen.process.send_signal(signal.SIGSTOP)
    assert screen.process.poll() is None, "something has ended the X server"
    screen.process.send_signal(signal.SIGCONT)


@pytest.mark.slow
def test_each_command_ends_on_a_frozen_display_and_names_the_cause(screen, user, log_in, freeze):
    log_in(PulseAudio())
    shorten_deadlines(user)
    freeze()
    commands = ["screenshot", "doctor", "sources", "start"]
    commands += ["record --duration=1", "record -- touch x"]
    for process in [user.spawn(*command.split()) for command in commands]:
        assert "does not answer" in "".join(process.communicate(timeout=40))
        assert process.returncode in (1, 125)
    assert Path("x").exists()


def test_a_recording_obeys_while_its_display_is_frozen(x11, player, freeze):
    x11.start("a.mp4", "--audio=system")
    timed = x11.user.spawn("record", "b.mp4", "--duration=3")
    until(Path("b.mp4").exists)
    freeze()
    assert "does not answer" in x11.user.run("mark").stderr
    assert x11.client.pause().state == "paused"
    assert "does not answer" in timed.communicate(timeout=20)[1] and Video("b.mp4").duration == 3
    x11.client.resume()
    assert x11.client.stop().duration == pytest.approx(Sound("a.mp4").duration, abs=0.06)


@pytest.mark.own_daemon
def test_a_pause_takes_hold_at_once_however_long_its_last_picture_takes(x11):
    gate = Gate(x11.user, "pipeline.scheduler.Scheduler.flush")
    x11.user.start_daemon()
    x11.start("a.mp4")
    with ThreadPoolExecutor() as pool:
        gate.shut()
        pausing = pool.submit(x11.client.pause)
        until(gate.is_holding)
        held_at = x11.status().duration
        x11.run_for(0.3)
        gate.open()
    assert pausing.result().duration <= held_at


def test_what_a_frozen_display_shows_in_a_pause_never_gets_into_the_file(x11, freeze):
    x11.start("a.mp4")
    freeze()
    x11.client.mark()  # This leaves a grab waiting in the server.
    x11.client.pause()
    x11.desktop.painter.put(card.counter(99), card.CELL, card.CELL)
    x11.desktop.painter.connection.flush()
    x11.desktop.process.send_signal(signal.SIGCONT)
    x11.desktop.show(99)
    until(lambda: not x11.status().notes)
    x11.desktop.show(1)
    freeze()
    x11.client.resume()
    x11.run_for(0.7)
    x11.desktop.process.send_signal(signal.SIGCONT)
    assert x11.stop().numbers in ([0, 1], [0])
