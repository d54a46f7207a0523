"""Time stays true when the encoder lags, the process freezes or the clock jumps."""

import subprocess
import time
from pathlib import Path

import psutil
import pytest

from rig.patches import Gate, Leaps
from rig.sound import Sound
from rig.video import (
    Video,
)
from rig.waiting import paced, until


@pytest.mark.own_daemon
def test_an_encoder_that_cannot_keep_up(x11):
    def show_next():
        shown_at[number := len(shown_at)] = x11.status().duration
        x11.desktop.show(number)

    gate, shown_at = Gate(x11.user, "pipeline.encode.EncodeLoop._encode"), {0: 0}
    x11.user.start_daemon()
    x11.start("a.mp4")
    gate.shut()
    until(lambda: show_next() or x11.status().dropped["encoder"] > 5, interval=0.05)
    dropped = x11.status().dropped["encoder"]
    show_next()
    until(lambda: x11.status().dropped["encoder"] > dropped)  # It has replaced the one before.
    x11.run_for(1)
    opened_at = x11.status().duration
    gate.open()
    video = x11.stop()
    assert video.last.number == max(shown_at) and len(video.numbers) <= 5
    # Each change has the time at which it was seen, not the one at which it was encoded.
    assert all(shown_at[n] - 0.02 < video.time_of(n) < opened_at - 0.5 for n in video.numbers)


@pytest.mark.parametrize("flags", [[], ["--cfr", "--fps", "20"]], ids=["variable", "constant"])
def test_stopped_for_two_seconds(x11, flags):
    process = psutil.Process(x11.start("a.mp4", *flags).pid)
    x11.play([1])
    stopped_at = x11.status().duration
    process.suspend()
    until(lambda: process.status() == psutil.STATUS_STOPPED)
    for number in paced(range(2, 23), 10):
        x11.desktop.show(number)
    before = time.time() - 0.001
    process.resume()
    until(lambda: x11.status().last_change > before)
    earliest = x11.status().duration
    x11.play([99])
    latest = x11.status().duration
    stopped = x11.client.stop()
    video = Video("a.mp4")
    assert video.numbers == [0, 1, 22, 99] and "changes may be missing" in stopped.notes[0]
    assert (
        video.time_of(22) > stopped_at + 1.9 and earliest - 0.05 < video.time_of(99) < latest + 0.05
    )
    if flags:
        assert video.times == pytest.approx([n / 20 for n in range(len(video.times))])


def test_the_wall_clock_jumps(screen, user):
    source = Path(__file__).with_name("jumping_clock.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "clock.so", source], check=True)
    env = {"LD_PRELOAD": str(user.home / "clock.so")}
    clock = "import time; print(max(time.time() for _ in '12') - min(time.time() for _ in '12'))"
    assert float(user.spawn("-c", clock, env=env, program="python").communicate()[0]) > 3000
    began = time.monotonic()
    user.run("record", "a.mp4", "--", "sleep", "1.5", env=env)
    assert 1.5 <= Video("a.mp4").duration < time.monotonic() - began


@pytest.mark.own_daemon
@pytest.mark.parametrize(
    "flags", [["a.mp4"], ["a.mp4", "--fps=30000/1001", "--cfr"], ["out", "--segment=1m"]]
)
def test_a_long_freeze_costs_no_later_footage(x11, player, flags):
    clock = Leaps(x11.user)
    x11.user.start_daemon()
    process = psutil.Process(x11.start(*flags, "--audio=system", "--index").pid)
    for number, hours in enumerate((1, 40), 1):
        process.suspend()
        clock.leap(hours * 3600)
        process.resume()
        x11.play([number])
        x11.run_for(0.5)
    x11.client.stop()
    (path,) = Path().glob("**/*.mp4")
    video, rows = Video(path), Path(f"{path}.jsonl").read_text()
    assert video.numbers == [0, 1, 2] and video.time_of(2) - video.time_of(1) > 0.4
    assert video.duration < 30 and Sound(path).duration == pytest.approx(video.duration, abs=0.1)
    assert rows.count('"pause"') == rows.count('"resume"') == 2
