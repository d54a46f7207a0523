"""`make soak`: shows that memory, descriptors and threads level off, and what a kill costs.

Each part exits with status 1 if what it shows is wrong.
"""

import argparse
import itertools
import time
from contextlib import closing
from typing import NamedTuple

import av
import numpy as np
import psutil

from benchmarks.kills import kill_many
from benchmarks.measure import lumas, pss_mb, summary
from benchmarks.service import FULL_HD, daemon, playing
from rig import card
from rig.sound import BEEP, RATE, Player, PulseAudio, Sound, strength
from rig.user import family
from rig.video import probe
from rig.waiting import until
from rig.x11 import Xvfb


class Held(NamedTuple):
    megabytes: float
    descriptors: int
    threads: int
    processes: int
    shared_mappings: int

    def __str__(self):
        return ", ".join(f"{value:.0f} {name}" for name, value in self._asdict().items())


def held(pid, screen, without=()):
    members = [one for one in family(pid) if one not in without]
    server = psutil.Process(screen.process.pid)
    maps = [area.path for one in (*members, server) for area in one.memory_maps(False)]
    return Held(
        pss_mb(members),
        sum(one.num_fds() for one in members),
        sum(one.num_threads() for one in members),
        len(members),
        sum("memfd" in path for path in maps),
    )


def require(condition, fault):
    if not condition:
        raise SystemExit(f"FAILED: {fault}")


def require_level(samples):
    """From the middle to the end. A request that is under way may hold a few more of each."""
    middle, last = samples[len(samples) // 2 - 1], samples[-1]
    require(last.megabytes <= 1.1 * middle.megabytes + 5, "memory grows")
    for name in Held._fields[1:]:
        require(getattr(last, name) <= getattr(middle, name) + 4, f"{name} grow")


def cycles(_):
    with playing("idle", FULL_HD) as (_, screen, _), daemon(screen) as (user, client):
        pid, samples = client.status().pid, []
        for count in range(1, 601):
            client.start(user.home / "a.mp4", overwrite=True)
            client.stop()
            if count in (20, 200, 400, 600):
                until(lambda: len(family(pid)) == 2)
                samples.append(held(pid, screen))
                print(f"after {count} starts and stops: {samples[-1]}", flush=True)
    require_level(samples)


def _long(size, scene, minutes):
    with playing(scene, size, 5) as (_, screen, player), daemon(screen) as (user, client):
        client.start(user.home / "a.mp4")
        pid, start, samples = client.status().pid, time.monotonic(), []
        for share in (0.1, 0.5, 0.75, 1):
            while time.monotonic() - start < 60 * minutes * share:
                player.play()
            (status,) = client.status().recordings
            samples.append(held(pid, screen))
            print(
                f"{scene} at {size[0]}x{size[1]} after {status.duration:.0f} s, "
                f"{status.frames} frames: {samples[-1]}",
                flush=True,
            )
    require_level(samples)


def long(minutes):
    _long(FULL_HD, "desk", minutes or 10)


def large(minutes):
    _long((7680, 4320), "desk", minutes or 3)


def always_on(minutes, segment="1m"):
    """Replay, segments and sound in one recording, beside one plain file with sound."""
    with (
        closing(PulseAudio()) as server,
        closing(Player(server)) as player,
        closing(Xvfb((1280, 720))) as screen,
    ):
        screen.env |= server.env
        with daemon(screen) as (user, client):
            client.start(user.home / "out", name="on", replay="2m", segment=segment, audio="system")
            pid, count, late = client.status().pid, int(60 * (minutes or 30) * 5), {}
            lasting, samples = family(pid), []
            client.start(user.home / "a.mp4", name="plain", audio="system")
            plain = set(family(pid)) - set(lasting)  # One MP4's index grows until it closes.
            for number in range(1, count + 1):
                screen.show(number)
                time.sleep(0.2)  # not on a grid, where a save would be made up for by a burst
                if number % (count // 6) == 0:
                    saved = client.save(user.home / "replay.mp4", overwrite=True)
                    # The save had a process of its own.
                    until(lambda: set(family(pid)) == {*lasting, *plain})
                    samples.append(held(pid, screen, without=plain))
                    print(
                        f"{number / 300:.0f} min, {saved.duration:.0f} s saved: {samples[-1]};",
                        f"{pss_mb(plain):.0f} megabytes for the plain file",
                        flush=True,
                    )
            for number in range(count + 1, count + 6):
                with player.beep() as heard_at:
                    screen.show(number)
                    late[number] = time.monotonic() - heard_at
            frames = client.stop("on").frames
            client.stop("plain")
            _judge_segments(sorted((user.home / "out").glob("*.mp4")), frames, count + 5)
            times = {}
            for at, luma in lumas(user.home / "a.mp4"):
                times.setdefault(card.read_counter(luma), at)
            beeps = _last_beeps(user.home / "a.mp4", times[count + 1] - 0.1)
            offsets = [
                1000 * (beep + late[n] - times[n]) for n, beep in zip(late, beeps, strict=True)
            ]
            print(f"beep after flash at {times[count + 1] / 60:.0f} min: {summary(offsets, 0)} ms")
            require(abs(np.median(offsets)) <= 40, "sound and picture are apart")
            require_level(samples)


def boundaries(minutes):
    always_on(minutes or 3, segment="1s")


def kills(_):
    seconds, marks_lost, marks = zip(*kill_many(1000), strict=True)
    print(
        f"{len(seconds)} kills: {np.median(seconds):.2f} s lost at the median and "
        f"{max(seconds):.2f} s at most; {sum(marks_lost)} of {sum(marks)} marks lost"
    )
    require(max(seconds) <= 1, "more than a second was lost")
    require(not any(marks_lost), "marks were lost")


def _last_beeps(path, since):
    with av.open(str(path)) as container:
        frames = [frame for frame in container.decode(audio=0) if frame.time >= since]
    loud = strength(np.concatenate([frame.to_ndarray()[0] for frame in frames]), BEEP) > 0.2
    return np.flatnonzero(loud[1:] & ~loud[:-1]) / 1000 + frames[0].time


def _judge_segments(paths, frames, last):
    numbers = [card.read_counter(luma) for path in paths for _, luma in lumas(path)]
    runs = [number for number, _ in itertools.groupby(numbers)]
    samples = sum(len(Sound(path).samples) for path in paths)
    seconds = sum(float(probe(path)["streams"][0]["duration"]) for path in paths)
    print(
        f"{len(paths)} segments: {len(numbers)} of {frames} frames, {len(runs)} of {last + 1} "
        f"changes, sound {samples / RATE:.3f} s and picture {seconds:.3f} s"
    )
    require(len(numbers) == frames, "frames are missing")
    require(runs == list(range(last + 1)), "changes are missing")
    require(abs(samples / RATE - seconds) <= 0.04, "sound is missing")


PARTS = {part.__name__: part for part in (cycles, long, large, always_on, boundaries, kills)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--minutes", type=float, help="in place of each part's own length")
    arguments = parser.parse_args()
    for name in arguments.parts:
        PARTS[name](arguments.minutes)


if __name__ == "__main__":
    main()
