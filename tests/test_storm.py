"""Verbs, faults and leaps of the clock in a seeded random order, judged against a model."""

import contextlib
import itertools
import json
import os
import random
import signal
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import recorder
from rig.patches import Leaps
from rig.video import Video, probe
from rig.waiting import until

KINDS = {
    "mp4": {},
    "mkv": {"index": True},
    "segments": {"segment": "2s"},
    "replay": {"replay": "1h"},
}


@dataclass
class Model:
    """What one recording must hold."""

    name: str
    path: Path | None
    numbers: list[int]
    state: str = "recording"
    marks: list[str] = field(default_factory=list)
    shown_at: dict[int, float] = field(default_factory=dict)  # in the recording's own time

    def sees(self, number):
        if self.state == "recording" and self.numbers[-1] != number:
            self.numbers.append(number)


def contents(path):
    """The numbers and the marks in a file or a folder, however it ended."""
    files = sorted(path.glob("*.mp4")) if path.is_dir() else [path]
    numbers = [number for file in files for number in Video(file).numbers]
    marks = []
    for file in files:
        beside = Path(f"{file}.jsonl")
        rows = map(json.loads, beside.read_text().splitlines()) if beside.exists() else ()
        marks += [one["tags"]["title"] for one in probe(file)["chapters"]] or [
            row["label"] for row in rows if row.get("type") == "mark"
        ]
    return [number for number, _ in itertools.groupby(numbers)], marks


class Storm:
    def __init__(self, stage, seed):
        self.stage, self.client, self.chance = stage, stage.client, random.Random(seed)
        self.clock, self.serial, self.number = Leaps(stage.user), itertools.count(1), 0
        stage.user.write_config("[recordings.login]\nreplay = '1h'")
        stage.user.start_daemon()
        self.models = {"login": Model("login", None, [0])}
        self.login_crashes = 0

    def settle(self):
        expected = {name: one.state for name, one in self.models.items() if one.state != "ended"}
        until(lambda: {one.name: one.state for one in self.client.status().recordings} == expected)

    def any(self, fits=lambda one: True):
        found = [one for one in self.models.values() if one.state != "ended" and fits(one)]
        return self.chance.choice(found) if found else None

    def start(self):
        if (kind := self.chance.choice(list(KINDS))) not in self.models:
            name = f"{next(self.serial)}" + ("/" if kind == "segments" else f".{kind}")
            output = self.client.start(None if kind == "replay" else name, name=kind, **KINDS[kind])
            self.models[kind] = Model(kind, output.output and Path(output.output), [self.number])

    def show(self):
        self.number += 1
        self.stage.desktop.show(self.number)
        for one in self.models.values():
            one.sees(self.number)
            if one.state == "recording":
                self.mark(one)

    def mark(self, one):
        mark = self.client.mark(f"at {self.number}", name=one.name)
        one.marks.append(mark.label)
        one.shown_at[self.number] = mark.time

    def pause_or_resume(self):
        one = self.any()
        (self.client.resume if one.state == "paused" else self.client.pause)(one.name)
        one.state = "recording" if one.state == "paused" else "paused"
        if one.state == "recording":
            one.sees(self.number)
            self.mark(one)

    def save(self):
        one = self.chance.choice([one for one in self.models.values() if not one.path])
        saved = self.client.save(f"{next(self.serial)}.mkv", name=one.name)
        assert contents(Path(saved.output)) == (one.numbers, one.marks)

    def stop(self):
        if names := [name for name in self.models if name != "login"]:
            one = self.models.pop(self.chance.choice(names))
            if one.state == "ended":
                with pytest.raises(recorder.RecorderError, match="SIGKILL"):
                    self.client.stop(one.name)
            elif output := self.client.stop(one.name).output:
                assert contents(Path(output)) == (one.numbers, one.marks)

    def verbs_with_no_name(self):
        if list(self.models) == ["login"]:
            for verb in (self.client.pause, self.client.resume, self.client.stop):
                with pytest.raises(recorder.StateError, match="needs its --name"):
                    verb()

    def late_stop(self):
        if not self.any(lambda one: one.path):
            started = self.client.start(f"{next(self.serial)}.mp4", duration=0.1, name="short")
            self.settle()
            assert self.client.stop().output == started.output

    def crash(self):
        one = self.any()
        status = self.stage.status(one.name)
        self.login_crashes += one.name == "login"
        # Each restart waits twice as long as the one before.
        if not (pid := status.pid) or (one.name == "login" and self.login_crashes > 3):
            return
        if not one.path:
            self.client.save(f"{next(self.serial)}.mkv", name=one.name)  # It waits for the marks.
        os.kill(pid, signal.SIGKILL)
        until(lambda: pid not in [its.pid for its in self.client.status().recordings])
        if one.path:
            del self.models[one.name]
            with pytest.raises(recorder.RecorderError, match="SIGKILL"):
                self.client.stop(one.name)
            numbers, marks = contents(one.path)
            assert numbers == one.numbers[: len(numbers)] and marks == one.marks
            lost = one.numbers[len(numbers) :]
            assert all(status.duration - one.shown_at[number] < 1.2 for number in lost)
        elif one.name != "login":
            one.state = "ended"

    def rename_or_delete(self):
        if one := self.any(lambda one: one.name in ("mp4", "mkv")):
            if self.chance.random() < 0.5:
                one.path = one.path.rename(one.path.with_stem(f"{next(self.serial)}"))
            else:
                one.path.unlink()
            until(lambda: one.path.exists() and self.stage.status(one.name).output == str(one.path))

    def leap(self):
        self.clock.leap(self.chance.choice([100, 3600, 50 * 3600]))

    def lose_the_socket(self):
        def answers():  # The file is there a moment before the daemon listens on it.
            with contextlib.suppress(recorder.NoDaemonError):
                return self.client.status()
            return None

        (self.stage.user.sockets / "control").unlink()
        until(answers)

    def wait(self):
        if one := self.any(lambda one: one.state == "recording"):
            self.stage.run_for(0.4, one.name)


STEPS = [
    *[Storm.start, Storm.show] * 4,
    *[Storm.pause_or_resume, Storm.wait, Storm.crash] * 2,
    *[Storm.save, Storm.stop, Storm.verbs_with_no_name, Storm.late_stop],
    *[Storm.rename_or_delete, Storm.leap, Storm.lose_the_socket],
]


@pytest.mark.slow
@pytest.mark.own_daemon
@pytest.mark.parametrize("seed", range(int(os.environ.get("STORM_SEEDS", 2))))
def test_a_storm(x11, seed):
    storm = Storm(x11, seed)
    for _ in range(80):
        storm.settle()
        step = storm.chance.choice(STEPS)
        print(step.__name__, {name: one.state for name, one in storm.models.items()})
        step(storm)
    while len(storm.models) > 1:
        storm.stop()
    storm.settle()
    storm.save()
