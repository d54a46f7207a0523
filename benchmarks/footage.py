"""`make bench-footage`: clips, look-ups and pages from a kiosk's archive, at two sizes."""

import heapq
import os
import subprocess
import time
from contextlib import closing
from datetime import datetime

import numpy as np

import recorder
from benchmarks import scenes
from benchmarks.service import milliseconds, run_parts
from rig.footage import clock, counting, segment_path, text, write_footage
from rig.user import RECORDER, User

START, SEGMENT, WEEK = 1_700_000_400, 600, 7 * 86400


def kiosk(start):
    """A 720p page with a clock. Something else changes once in each segment."""
    page = scenes.sheet("page", 1280, 720)[:720]
    news = [(400.3, text(f"news of {start}", (400, 44), 32), 100, 300)]
    return heapq.merge([(0, page)], clock(start, SEGMENT), news, key=lambda one: one[0])


def measured(user, *arguments):
    began = time.monotonic()
    process = subprocess.Popen(
        ["time", "-f%M", RECORDER, *map(str, arguments), "--overwrite"],
        env=user.env,
        cwd=user.home,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    peak = int(process.communicate()[1].split()[-1])
    assert process.returncode == 0
    return f"{time.monotonic() - began:.2f} s, {peak / 1000:.0f} MB"


def archive():
    """The hour that is cut is real. The other segments are links to one file."""
    for index in (False, True):
        with closing(User()) as user:
            folder, kind = user.home / "kiosk", "with an index" if index else "no index"
            for start in range(START - SEGMENT, START + 8 * SEGMENT, SEGMENT):
                real = write_footage(
                    segment_path(folder, start), kiosk(start), SEGMENT, start, index
                )
            hour = ("--from", START, "--to", START + 3600)
            for weeks in (1, 10):
                for start in START + np.arange(-weeks * WEEK / 2, weeks * WEEK / 2, SEGMENT):
                    if not segment_path(folder, start).exists():
                        os.link(real, segment_path(folder, start))
                for at in (120, 450):  # within one segment, and across two
                    stretch = ("--from", START + at, "--to", START + at + 300)
                    yield (
                        f"{kind}, {weeks} weeks: five minutes from {at} s",
                        measured(user, "clip", folder, "a.mp4", *stretch),
                    )
                yield (
                    f"{kind}, {weeks} weeks: `--skip-idle` on an hour",
                    measured(user, "clip", folder, "a.mp4", *hour, "--skip-idle=0.5s"),
                )
            moments = (datetime.fromtimestamp(START + at) for at in (590, 900))
            times = [milliseconds(recorder.frame_at, folder, moment) for moment in moments]
            yield (
                f"{kind}: `frame_at` at a segment's end and middle",
                "{:.0f}, {:.0f} ms".format(*times),
            )
            files = [segment_path(folder, START + number * SEGMENT) for number in range(6)]
            yield f"{kind}: `review` of an hour", measured(user, "review", *files)


def lookups():
    """Ten changes a second, and a keyframe every 10 s as a single file has."""
    for hours in (2, 20):
        with closing(User()) as user:
            seconds, patches = hours * 3600, [text(str(n), (20, 24)) for n in range(10)]
            pictures = ((n / 10, patches[n % 10], 300, 200) for n in range(1, seconds * 10))
            pictures = heapq.merge(counting([0]), pictures, key=lambda one: one[0])
            path = write_footage(user.home / "a.mp4", pictures, seconds, START, True, gop=100)
            moments = [datetime.fromtimestamp(START + seconds - 101 + n) for n in range(100)]
            first = milliseconds(recorder.frame_at, path, moments[-1])
            rest = np.mean([milliseconds(recorder.frame_at, path, one) for one in moments])
            yield (
                f"`frame_at` in {hours} h: the first; each of 100 more",
                f"{first:.0f}; {rest:.1f} ms",
            )


def many_segments():
    """Each is 10 s of a 720p page with one change. They are links to one file, with its index."""
    with closing(User()) as user:
        folder, page = user.home / "kiosk", scenes.sheet("page", 1280, 720)[:720]
        pictures = [(0, page), (4, text("news", (400, 44), 32), 100, 300)]
        real = write_footage(segment_path(folder, START), pictures, 10, START, index=True)
        for start in range(START + 10, START + 100_000, 10):
            for suffix in ("", ".jsonl"):
                os.link(f"{real}{suffix}", f"{segment_path(folder, start)}{suffix}")
        yield "`review` of 10,000 segments with indexes", measured(user, "review", folder)


if __name__ == "__main__":
    run_parts(__doc__, archive, lookups, many_segments)
