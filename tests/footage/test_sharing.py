"""What a clip and a review page give away of the input, and of what a mask hid."""

import os
import signal
from pathlib import Path

import pytest

import recorder
from rig.footage import counting, segment_path, write_footage
from rig.video import Video, index_rows


def with_password(x11, do, path, password):
    x11.start(path, "--input=keys", "--no-cursor")
    do(f"mousemove 400 180 click 1 key --delay 0 {' '.join(password)} Return")
    x11.run_for(0.2)
    x11.client.stop()


def test_typed_text_is_passed_on_only_if_it_is_asked_for(x11, do):
    def kinds(*flags):
        x11.user.run("clip", "a.mp4", "b.mp4", "--overwrite", *flags)
        return [(one.type, one.text) for one in recorder.actions("b.mp4")]

    with_password(x11, do, "a.mp4", "hunter2")
    assert kinds("--input=keys") == [("click", None), ("text", "hunter2"), ("shortcut", "Return")]
    assert kinds("--input=clicks") == [("click", None)] and kinds("--input=none") == []
    assert kinds() == [("click", None), ("typing", None), ("shortcut", "Return")]
    # Not even the number of keys is there.
    assert 1 <= len(rows := index_rows("b.mp4", "typing")) < 7
    assert set(rows[0]) == {"type", "time", "wall", "monotonic"}
    page = Path(recorder.review("a.mp4")).read_text()
    assert "hunter2" not in page and '"typing"' in page and "Return" in page
    assert (
        "hunter2"
        in Path(x11.user.run("review", "a.mp4", "--input=keys").stdout.strip()).read_text()
    )


def test_captions_look_the_same_for_any_password(x11, do):
    def last_picture(source, **options):
        recorder.clip(source, "b.png", captions=True, overwrite=True, **options)
        return Path("b.png").read_bytes()

    with_password(x11, do, "a.mp4", "hunter2")
    index = Path("a.mp4.jsonl").read_text()
    os.link("a.mp4", "other.mp4")
    Path("other.mp4.jsonl").write_text(index.replace('"text":"h"', '"text":"W"'))
    at = index_rows("a.mp4", "key")[-1]["time"]
    assert last_picture("a.mp4", at=at) == last_picture("other.mp4", at=at)
    assert last_picture("a.mp4", at=at) != last_picture("a.mp4", at=at, input="clicks")
    assert last_picture("a.mp4", at=at, input="keys") != last_picture(
        "other.mp4", at=at, input="keys"
    )


@pytest.mark.parametrize(
    "flags",
    [
        "a.mp4",
        "a.mp4 kill",
        *(
            pytest.param(one, marks=pytest.mark.slow)
            for one in ("a.mkv --convert=gpu", "a --segment=1")
        ),
    ],
)
def test_a_mask_is_refused_across_a_new_resolution(x11, flags):
    started = x11.start(*flags.removesuffix(" kill").split(), "--replay=1m")
    x11.play([1])
    x11.client.mark("before")
    x11.run_for(0.1)
    events = x11.client.events(timeout=20)
    x11.desktop.resize(400, 360)
    assert next(events)["event"] == "resized"
    x11.client.mark("after")
    x11.wait_for_frames(2)
    x11.client.save("saved.mp4")
    if flags.endswith("kill"):
        os.kill(started.pid, signal.SIGKILL)
        x11.ended()
    else:
        x11.client.stop()
    recorder.clip(started.output, "copy.mp4")
    for source in (started.output, "saved.mp4", "copy.mp4"):
        with pytest.raises(recorder.UsageError, match="changes its size"):
            recorder.clip(source, "c.mp4", mask="50x50+0+0")
        for stretch in ({"end": "mark:before"}, {"start": "mark:after"}):
            recorder.clip(source, "b.mp4", mask="50x50+200+0", overwrite=True, **stretch)
            assert Video("b.mp4").last.luma[:48, 202:248].max() < 24


def test_a_mask_is_refused_across_a_restart_at_another_resolution(x11):
    for width in (640, 400):
        x11.desktop.resize(width, 360)
        x11.record("kiosk", "--segment=1", "--size=320x180", "--duration=0.2")
    with pytest.raises(recorder.UsageError, match="changes its size"):
        recorder.clip("kiosk", "a.mp4", mask="50x50+0+0")


def test_a_mask_is_refused_across_segments_of_different_sizes(user):
    for start, size in (1.7e9, (640, 360)), (1.7e9 + 2, (320, 180)):
        write_footage(segment_path("kiosk", start), counting([1], size=size), 2, start)
    with pytest.raises(recorder.UsageError, match=r"2\.000 s into"):
        recorder.clip("kiosk", "a.mp4", mask="50x50+0+0")
