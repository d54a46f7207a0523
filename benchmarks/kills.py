"""The part of `make soak` that kills recordings at random moments, and decodes what is left."""

import itertools
import json
import os
import random
import signal
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil

from benchmarks.service import daemon
from rig.user import alive, family
from rig.video import Video, probe
from rig.waiting import paced, until
from rig.x11 import Xvfb

_KINDS = [("a.mp4", {}), ("b.mkv", {}), ("c.webm", {}), ("d/", {"segment": 1})]
_AT_ONCE, _STEPS_A_SECOND = 10, 20


class Victim:
    def __init__(self, client, folder, number, chance):
        name, options = _KINDS[number % len(_KINDS)]
        self.path, self.name = f"{folder}/{number}{name}", f"victim{number}"
        status = client.start(self.path, name=self.name, fps=30, **options)
        self.pid, self.zero = status.pid, time.monotonic() - status.duration
        self.last_step = chance.randrange(3 * _STEPS_A_SECOND)
        self.marks, self.killed = [], None

    def judge(self, shown_at):
        """Returns the seconds lost, and how many marks."""
        path = Path(self.path)
        files = sorted(path.glob("*.mp4")) if path.is_dir() else [path]
        videos = [Video(file) for file in files]
        # MP4 stores how long its last frame lasts; Matroska ends where that frame begins.
        end = videos[-1].duration if files[-1].suffix == ".mp4" else videos[-1].last.time
        end += len(videos) - 1  # A segment lasts one second.
        missing = [at for number, at in shown_at.items() if number > videos[-1].last.number]
        lost = self.killed - min([self.zero + end, *missing])
        if lost > 1:
            print(f"{self.path} lost {lost:.2f} s", flush=True)
        marks = {one["tags"]["title"] for file in files for one in probe(file)["chapters"]}
        for beside in filter(Path.exists, (Path(f"{file}.jsonl") for file in files)):
            marks |= {json.loads(row).get("label") for row in beside.read_text().splitlines()}
        return lost, len(set(self.marks) - marks)


def _round(screen, numbers, chance):
    """Those that are left at the last step go together with the daemon."""
    with daemon(screen) as (user, client):
        victims = [Victim(client, user.home, number, chance) for number in range(_AT_ONCE)]
        everything, shown_at = family(client.status().pid), {}
        share_of_changes = chance.choice([0.02, 0.3, 1])
        last_step = chance.randrange(2 * _STEPS_A_SECOND, 3 * _STEPS_A_SECOND)
        for step in paced(range(last_step), _STEPS_A_SECOND):
            if chance.random() < share_of_changes:
                screen.show(number := next(numbers))
                shown_at[number] = time.monotonic()
            if not (marked := chance.choice(victims)).killed:
                marked.marks.append(client.mark(f"step {step}", name=marked.name).label)
            for victim in victims:
                if victim.last_step == step:
                    time.sleep(chance.random() / 100)
                    victim.killed = time.monotonic()
                    os.kill(victim.pid, signal.SIGKILL)
        for victim in victims:
            victim.killed = victim.killed or time.monotonic()
        for process in reversed(everything):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        until(lambda: not any(map(alive, everything)))
        return [(*victim.judge(shown_at), len(victim.marks)) for victim in victims]


def kill_many(count):
    """Returns the seconds lost, the marks lost and the marks made, for each kill."""
    chance = random.Random(0)
    with closing(Xvfb((320, 180))) as screen:
        results = []
        while len(results) < count:
            screen.show(0)
            results += _round(screen, itertools.count(1), chance)
        return results
