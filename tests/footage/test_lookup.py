"""`frame_at`, with and without an index."""

import os
from datetime import datetime
from pathlib import Path

import pytest

import recorder
from rig import card
from rig.video import index_rows
from rig.waiting import paced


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


def test_frame_at_in_a_folder(x11):
    x11.start("out", "--segment=2", "--cfr", "--fps=1", "--index", "--name=a")
    moments = [datetime.now() for _ in paced(range(12), 4)]
    x11.start("out", "--segment=2", "--index", "--name=b")
    in_both = datetime.now()
    x11.client.stop("a"), x11.client.stop("b")
    assert {recorder.frame_at("out", moment).shape for moment in moments} == {(360, 640, 3)}
    with pytest.raises(ValueError, match="several videos"):
        recorder.frame_at("out", in_both)
