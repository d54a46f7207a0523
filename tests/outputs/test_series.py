"""Retention: which segments are deleted, and which never."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

import recorder
from recorder.config.outputs import Retention
from recorder.outputs.series import Series
from recorder.system.logs import Warnings
from rig import card
from rig.video import Video, videos_in
from rig.waiting import paced

NOISE = np.random.default_rng(0)


def test_a_kiosk_makes_room_on_a_disk_that_is_smaller_than_keep_size(x11, mount):
    disk = mount("-t", "tmpfs", "-o", "size=1500k", "tmpfs")
    (disk / "precious").write_bytes(bytes(100_000))
    x11.start(disk, "--segment=1", "--keep-size=20G", "--index")
    for number in paced(range(1, 81), 10):
        with x11.change(), x11.desktop.painter.at_once():
            x11.desktop.painter.put(NOISE.integers(0, 256, (160, 160, 3)), 300, 100)
            x11.desktop.painter.put(card.counter(number), card.CELL, card.CELL)
    stopped = x11.client.stop()
    assert stopped.bytes > 2_000_000 and "disk is full" in stopped.notes[0]
    numbers = [number for path in sorted(disk.glob("*.mp4")) for number in Video(path).numbers]
    assert numbers[-1] == 80 and len(numbers) > 15 and (disk / "precious").exists()


def replace_with(make):
    return lambda path: (path.unlink(missing_ok=True), make(path))


ODDITIES = {
    "empty": lambda path: path.write_bytes(b""),
    "junk": lambda path: path.write_bytes(b'{"version": 1, "files": [1, "\xff"'),
    "folder": replace_with(lambda path: (path / "inner").mkdir(parents=True)),
    "fifo": replace_with(os.mkfifo),
    "loop": replace_with(lambda path: path.symlink_to(path.name)),
    "future": lambda path: (path.touch(), os.utime(path, (0, time.time() + 1e8))),
}


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("which", ["segment", "index", "ledger", "lock"])
def test_no_odd_file_stops_recording_or_retention(x11, which, oddity):
    with recorder.FrameRecorder("out", segment=1) as video:
        for time_in_file in (0, 1):
            video.write(card.picture(320, 180), time_in_file)
    odd, other = sorted(Path("out").glob("*.mp4"))
    for path in (odd, other):
        os.utime(path, (0, time.time() - 1e6))
    ledger = Path("out/.segment.series")
    paths = {"segment": odd, "index": f"{odd}.jsonl", "ledger": ledger, "lock": f"{ledger}.lock"}
    ODDITIES[oddity](Path(paths[which]))
    assert x11.record("out", "--segment=1", "--duration=0.1", "--keep-for=1d").frames
    assert not other.exists()


def test_retention_holds_across_restarts_and_spares_what_is_not_its_own(x11):
    x11.record("out", "--segment", "1", "--duration", "2", "--index")
    first = videos_in("out")
    strangers = [Path("out/segment-2001-01-01_00-00-00Z.mp4"), Path("out/holiday.mp4")]
    for path in strangers:
        shutil.copy(first[0], path)
    strangers.append(Path(x11.start("out", "--segment", "1h", "--name", "other/../x").output))
    x11.client.stop()
    strangers[-1:] = Path("out").glob("other*")
    x11.start("out", "--segment", "1", "--keep-size", "15k")
    assert "--name" in x11.user.error("start", "out", "--segment", "1")
    x11.run_for(4.2)
    x11.client.stop()
    own = set(Path("out").glob("[!.]*")) - set(strangers)
    assert len(strangers) == 3 and all(path.exists() for path in strangers)
    assert own.isdisjoint(first) and not list(Path("out").glob("*.jsonl"))
    assert len(own) >= 2 and sum(path.stat().st_size for path in own) <= 15_000

    for path in (*own, *strangers):
        os.utime(path, (0, time.time() - 8 * 86400))
    x11.record("out", "--segment", "1", "--keep-for", "7d", "--duration", "0.5")
    assert own.isdisjoint(videos_in("out")) and len(videos_in("out")) == 4


def test_segments_that_were_moved_away_do_not_count(tmp_path):
    series, paths = Series(str(tmp_path), "a", Retention(350), Warnings()), []
    for _ in range(3):
        paths.append(tmp_path / series.open_next("mp4", 0))
        paths[-1].write_bytes(bytes(100))
        series.mark_closed(paths[-1].name)
    paths[1].unlink()
    series.prune(100)
    assert paths[0].exists()
    series.prune(200)
    assert not paths[0].exists()
    series.close()
