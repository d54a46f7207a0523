"""Marks as chapters."""

import subprocess

import pytest

import recorder
from rig.video import chapters
from rig.waiting import paced

LABELS = ["plain", "a=b;c #d \\ \"e\" 'f'", "%s {x} $(id)", "ночь 日本語 🎬", "-dash", "two\nlines"]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_marks_are_chapters_and_are_right_across_pauses(x11, name):
    x11.start(name)
    for number, label in enumerate(LABELS, 1):
        x11.desktop.show(number)
        x11.user.run("mark", "--", label) if name == "a.mp4" else x11.client.mark(label)
        x11.client.pause()
        list(paced(range(2), 5))
        x11.client.resume()
        x11.run_for(0.1)
    for label in (None, "é" * 300, "nul\0 \udcff"):
        x11.client.mark(label)
    video, found = x11.stop(), chapters(name)
    long = "é" * (127 if name == "a.mp4" else 300)
    assert [title for title, _ in found] == [*LABELS, "Mark 7", long, "nul  ?"]
    for number, (_, start) in enumerate(found[: len(LABELS)], 1):
        assert [shot.number for shot in video.shots if shot.time <= start + 0.001][-1] == number
    mpv = ["mpv", "--no-config", "--vo=null", "--frames=1", "--term-playing-msg=${chapter-list}"]
    assert "ночь 日本語" in subprocess.run([*mpv, name], capture_output=True).stdout.decode(
        errors="replace"
    )


def test_an_mp4_refuses_more_chapters_than_it_holds(screen, user):
    with recorder.record("a.mp4", region="64x64+0+0") as video:
        for _ in range(255):
            video.mark()
        with pytest.raises(recorder.StateError, match="255 chapters"):
            video.mark()
    assert len(chapters("a.mp4")) == 255


def test_quick_marks_do_not_run_a_constant_rate_ahead_of_the_clock(x11):
    x11.start("a.mp4", "--cfr", "--fps", "2")
    for number in range(1, 11):
        x11.desktop.show(number)
        assert x11.client.mark().time <= x11.status().duration + 0.001
    x11.desktop.show(99)
    x11.run_for(1.1)
    x11.wait_for_frames(1)
    duration = x11.client.pause().duration
    video = x11.stop()
    assert video.time_of(99) < duration and video.duration < duration + 1.5
