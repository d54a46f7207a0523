"""What happens to a recording's files while they are written, and what a kill leaves of them."""

import json
import os
import shutil
import signal
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import psutil
import pytest

import recorder
from recorder.config.formats import FORMATS
from rig import card
from rig.video import Video, index_rows, probe
from rig.waiting import paced, until

NOISE = np.random.default_rng(0)


def marks_in(index):
    rows = map(json.loads, Path(index).read_text().splitlines())
    return [row["label"] for row in rows if row.get("type") == "mark"]


def test_a_renamed_file_is_followed_with_its_index(x11):
    x11.start("a.mp4", "--index")
    os.renames("a.mp4", "moved/b.mp4")
    until(lambda: x11.status().output.endswith("moved/b.mp4"))
    Path("a.mp4").write_text("another file")
    x11.play([1])
    moment = datetime.now()
    assert x11.stop().numbers == [0, 1] and Path("a.mp4").read_text() == "another file"
    assert card.read_counter(recorder.frame_at("moved/b.mp4", moment)[..., 1]) == 1


@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
def test_discard_after_a_rename(x11, name):
    x11.start(name, "--index")
    os.rename(name, "renamed")
    x11.client.stop(discard=True)
    assert os.listdir() == ["run"]


@pytest.mark.parametrize("name", ["out/a.mp4", "out/a.mkv", "out/a.gif"])
def test_a_deleted_file_is_saved_anew(x11, name):
    x11.start(name, "--index")
    x11.play([1])
    events = x11.client.events(timeout=20)
    shutil.rmtree("out")
    event = next(events)
    assert (event["event"], event["output"]) == ("output_restored", os.path.abspath(name))
    x11.play([2])
    os.unlink(name)  # Only the close can notice this one.
    assert x11.stop().numbers == [0, 1, 2]
    assert sorted(os.listdir("out")) == [Path(name).name, f"{Path(name).name}.jsonl"]


def test_a_file_that_another_has_replaced_is_saved_beside_it(x11):
    x11.start("a.mp4")
    Path("other").write_text("precious")
    os.replace("other", "a.mp4")
    x11.play([1])
    assert x11.client.stop().output.endswith("a_2.mp4")
    assert Video("a_2.mp4").numbers == [0, 1] and Path("a.mp4").read_text() == "precious"


@pytest.mark.parametrize("harm", [shutil.rmtree, lambda path: os.rename(path, "moved")])
@pytest.mark.parametrize("arguments", ["out --segment=1h", "out --sequence", "out/a.m3u8"])
def test_the_printed_path_exists_whatever_became_of_the_folder(x11, arguments, harm):
    x11.start(*arguments.split())
    harm("out")
    x11.play([1])
    printed = Path(x11.client.stop().output)
    assert printed.is_file() or list(printed.glob("[!.]*"))


@pytest.mark.parametrize("arguments", ["a.mp4", "a.mkv", ". --segment=1h"])
def test_marks_survive_kill_9_without_an_index(x11, arguments):
    pid = x11.start(*arguments.split()).pid
    for label in ("one", "two"):
        x11.client.mark(label)
    os.kill(pid, signal.SIGKILL)
    (index,) = Path().glob("*.jsonl")
    assert marks_in(index) == ["one", "two"] and Video(index.stem).numbers == [0]


def test_marks_leave_no_file_once_they_are_chapters_and_replace_none(x11):
    Path("a.mp4.jsonl").write_text("precious")
    x11.start("a.mp4")
    x11.client.mark("one")
    assert marks_in("a.mp4_2.jsonl") == ["one"]
    x11.client.stop()
    assert sorted(os.listdir()) == ["a.mp4", "a.mp4.jsonl", "run"]
    assert len(probe("a.mp4")["chapters"]) == 1 and Path("a.mp4.jsonl").read_text() == "precious"


@pytest.mark.own_daemon
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_save_that_is_killed_leaves_nothing(x11, overwrite):
    os.mkdir("out")
    if overwrite:
        Path("out/a.mp4").write_text("precious")
    pid = x11.start("--replay=1m", "--index").pid
    x11.play(range(1, 9))
    command = "-f", "-o", "/dev/null", "-e", "inject=pwrite64:signal=KILL:when=6"
    tracer = x11.user.spawn(*command, "-p", psutil.Process(pid).ppid(), program="strace")
    assert "attached" in tracer.stderr.readline()
    assert "SIGKILL" in x11.user.error("save", "out/a.mp4", *["--overwrite"] * overwrite)
    assert [path.read_text() for path in Path("out").iterdir()] == ["precious"] * overwrite


@pytest.mark.parametrize("call", ["linkat", "pwrite64", "fdatasync"])
@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_a_kill_at_a_boundary_leaves_nothing_outside_the_ledger(x11, call, count):
    pid = x11.start("out", "--segment=1", "--index").pid
    moment = datetime.now()
    x11.wait_for_frames(1)
    inject = f"inject={call}:signal=KILL:when={count}"
    x11.user.spawn("-f", "-o", "/dev/null", "-e", inject, "-p", pid, program="strace")
    assert x11.ended().reason == "crashed"
    listed = json.loads(Path("out/.segment.series").read_text())["files"]
    for path in Path("out").glob("[!.]*"):
        assert path.name.removesuffix(".jsonl") in listed
        assert path.suffix == ".jsonl" or Video(path).numbers == [0]
    assert recorder.frame_at("out", moment).shape == (360, 640, 3)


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


def number_at(path, moment):
    return card.read_counter(recorder.frame_at(path, moment)[..., 1])


def test_a_bad_index_gives_no_wrong_picture_and_hides_no_other_file(user):
    with recorder.FrameRecorder("out", segment=1, index=True) as video:
        for number, at in enumerate((0, 0.2, 1.2, 2.2)):
            video.write(card.picture(320, 180, number), at)
            if number:
                video.mark()
        video.write(card.picture(320, 180, 4), 2.5)
    first, second, third = sorted(Path("out").glob("*.mp4"))
    marks = [row for path in (first, second, third) for row in index_rows(path, "mark")]
    moments = [datetime.fromtimestamp(row["wall"] + 0.05) for row in marks]
    index = Path(f"{second}.jsonl")
    lines = index.read_text().splitlines(keepends=True)
    for name, content in {"notes.jsonl": "{}", "z.mp4.jsonl": "".join(lines), "y.mp4": ""}.items():
        Path("out", name).write_text(content)
    assert [number_at("out", moment) for moment in moments] == [1, 2, 3]
    mark = next(at for at, line in enumerate(lines) if '"mark"' in line)
    for content in (
        "",
        "".join([*lines[: mark - 1], "\0\0\n", *lines[mark:]]),
        "".join(lines[:2]),
        Path(f"{first}.jsonl").read_text(),
    ):
        index.write_text(content)
        assert [number_at("out", moment) for moment in moments] == [1, 2, 3]
    # A file that was not closed has its pauses only in its index.
    os.truncate(second, second.stat().st_size - 1)
    assert [number_at("out", moment) for moment in moments[::2]] == [1, 3]
    for path in (second, "out"):
        with pytest.raises(ValueError, match="another video"):
            number_at(path, moments[1])


def test_an_index_is_not_used_for_a_later_video_of_the_same_name(x11):
    x11.start("a.mp4", "--index")
    moment = datetime.now()
    x11.run_for(0.1)
    x11.client.stop()
    os.unlink("a.mp4")
    x11.record("a.mp4", "--duration=0.3")
    with pytest.raises(ValueError, match="does not show"):
        recorder.frame_at("a.mp4", moment)


def test_a_folder_needs_no_index(screen):
    with recorder.record("out", segment=1):
        moment = datetime.now()
    assert number_at("out", moment) == 0


def test_a_keyframe_follows_a_change_within_ten_seconds_but_not_in_segments(user):
    for output, options in ("a.mp4", {}), ("out", {"segment": "1h"}):
        with recorder.FrameRecorder(output, **options) as video:
            for beat in range(44):  # A still screen has a frame this often too.
                video.write(
                    card.picture(320, 180, min(beat // 2, 1)), beat * FORMATS["mp4"].heartbeat
                )
    video, (segment,) = Video("a.mp4"), Path("out").glob("*.mp4")
    _, second = (shot.time for shot in video.shots if shot.keyframe)
    assert 0 < second - video.time_of(1) <= 10
    assert sum(shot.keyframe for shot in Video(segment).shots) == 1
