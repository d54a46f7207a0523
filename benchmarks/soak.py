"""`make soak`: shows whether memory, descriptors, threads and processes level off."""

import argparse
import time

import psutil

from benchmarks.measure import pss_mb
from benchmarks.service import FULL_HD, daemon, playing
from rig.user import family
from rig.waiting import until


def held(pid, screen):
    members = family(pid)
    server = psutil.Process(screen.process.pid)
    shared = sum(
        "memfd" in area.path for one in (*members, server) for area in one.memory_maps(False)
    )
    return (
        f"{pss_mb(members):.1f} MB, {sum(one.num_fds() for one in members)} descriptors, "
        f"{sum(one.num_threads() for one in members)} threads, {len(members)} processes, "
        f"{shared} shared mappings"
    )


def cycles(_):
    with playing("idle", FULL_HD) as (_, screen, _), daemon(screen) as (user, client):
        pid = client.status().pid
        for count in range(1, 601):
            client.start(user.home / "a.mp4", overwrite=True)
            client.stop()
            if count in (20, 200, 400, 600):
                until(lambda: len(family(pid)) == 2)
                print(f"after {count} starts and stops: {held(pid, screen)}", flush=True)


def _long(size, scene, minutes):
    with playing(scene, size, 5) as (_, screen, player), daemon(screen) as (user, client):
        client.start(user.home / "a.mp4")
        pid, start = client.status().pid, time.monotonic()
        for share in (0.1, 0.5, 1):
            while time.monotonic() - start < 60 * minutes * share:
                player.play()
            (status,) = client.status().recordings
            print(
                f"{scene} at {size[0]}x{size[1]} after {status.duration:.0f} s, "
                f"{status.frames} frames: {held(pid, screen)}",
                flush=True,
            )


def long(minutes):
    _long(FULL_HD, "desk", minutes or 10)


def large(minutes):
    _long((7680, 4320), "desk", minutes or 3)


PARTS = {part.__name__: part for part in (cycles, long, large)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--minutes", type=float, help="in place of each part's own length")
    arguments = parser.parse_args()
    for name in arguments.parts:
        PARTS[name](arguments.minutes)


if __name__ == "__main__":
    main()
