"""`make bench-deadlines`: the promises that are figures of time. It fails if one is broken.

The tests show that each of these things happens. How soon depends on the machine, so that is
measured here, with nothing else running.
"""

import os
import signal
import time
from contextlib import closing

import numpy as np
import psutil

from benchmarks.service import daemon, run_parts
from benchmarks.soak import require
from rig.portal import Gnome
from rig.sound import Player, PulseAudio, Sound
from rig.stage import Stage
from rig.user import kill_all
from rig.video import Video, has_begun
from rig.waiting import paced, until
from rig.wayland import Sway
from rig.x11 import Xvfb


def within(limit, what, seconds):
    require(seconds < limit, f"{what} took {seconds:.2f} s")
    return f"{what}, ms", f"{seconds * 1000:.0f} (at most {limit * 1000:.0f})"


def seconds_for(work):
    began = time.monotonic()
    work()
    return time.monotonic() - began


def keeping_up():
    """The screen changes ten times a second, and does not wait for the recorder."""
    for kind, convert in (Xvfb, "cpu"), (Xvfb, "gpu"), (Sway, "cpu"), (Gnome, "cpu"):
        with closing(kind()) as desktop, daemon(desktop) as (user, client):
            client.start(user.home / "a.mp4", convert=convert)
            zero, shown_at = time.monotonic() - client.status().recordings[0].duration, {}
            for number in paced(range(1, 41), 10):
                desktop.show(number)
                shown_at[number] = time.monotonic() - zero
            video, route = Video(client.stop().output), f"{kind.__name__}, convert {convert}"
            require(len(video.numbers) >= 37, f"{route}: changes were lost")
            worst = max(abs(video.time_of(n) - shown_at[n]) for n in video.numbers[1:])
            yield f"{route}: changes kept of 40", len(video.numbers) - 1
            yield within(0.15, f"{route}: the worst error of a frame's time", worst)


def signals():
    with closing(Xvfb()) as screen, daemon(screen) as (user, client):
        process = user.spawn("record", path := user.home / "a.mp4", env=screen.env)
        until(lambda: has_begun(path))
        process.terminate()
        yield within(2, "SIGTERM to the exit of `record`", seconds_for(process.wait))
        client.start(user.home / "b.mp4")
        server = psutil.Process(client.status().pid)
        server.terminate()
        took = seconds_for(lambda: until(lambda: not (user.sockets / "control").exists()))
        yield within(2, "SIGTERM to the daemon's closed files", took)


def frozen_servers():
    for kind, limit in (Xvfb, 3), (Sway, 2), (PulseAudio, 1.5):
        with closing(Xvfb()) as screen, closing(kind()) as server:
            audio = "system" if kind is PulseAudio else False
            with daemon(screen, server.env) as (user, client):
                client.start(user.home / "a.mp4", audio=audio)
                server.process.send_signal(signal.SIGSTOP)
                time.sleep(0.5)
                yield within(limit, f"`stop`, {kind.__name__} frozen", seconds_for(client.stop))


def sound():
    """Unlike the tests, this counts the time that the recorder takes to notice the flash."""
    with (
        closing(Xvfb()) as screen,
        closing(PulseAudio()) as server,
        closing(Player(server)) as player,
        daemon(screen, server.env) as (user, client),
    ):
        stage, path, late = Stage(screen, user, client), user.home / "a.mp4", []
        stage.start(path, "--audio=system")
        zero = time.monotonic() - stage.status().duration
        for number in range(1, 10):
            with player.beep() as heard_at:
                screen.show(number)
                late.append(time.monotonic() - heard_at)
        stage.run_for(1)
        server.process.send_signal(signal.SIGSTOP)
        stage.run_for(1.3)
        killed_at = time.monotonic()
        kill_all(client.status().pid)
        os.unlink(user.sockets / "control")
        video, heard = Video(path), Sound(path)
        flashes = [video.time_of(number) for number in range(1, 10)]
        apart = np.abs(np.add(heard.beeps(), late) - flashes).max()
        yield within(0.04, "a beep and its flash, at most apart", apart)
        lost = killed_at - zero - min(video.duration, heard.duration)
        yield within(1, "lost by a kill while the audio server is frozen", lost)


if __name__ == "__main__":
    run_parts(__doc__, keeping_up, signals, frozen_servers, sound)
