"""`clip --skip-idle`: what only ticks is left out, and all that happens is kept."""

import heapq
import itertools
import math
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageDraw

import recorder
from recorder.footage.video import Video as Footage
from rig.footage import clock, segment_path, text, write_footage
from rig.sound import Player, PulseAudio, Sound
from rig.stage import Stage
from rig.video import Video, probe
from rig.waiting import paced, until
from rig.wayland import Mouse, Sway

PAGE = np.vstack([text("The quick brown fox jumps over the lazy dog. " * 2, (640, 30))] * 12)
PAGE[:130] = 255
START = 1.7e9 + 3560 - 1.7e9 % 3600  # The hour turns after 40 s.
PAGE[10:54, 400:600] = next(clock(START - 1, 2))[1]


def solid(width, height, colour):
    return np.full((height, width, 3), colour, np.uint8)


def typing(letters, seconds, block=False):
    """A caret that blinks, and letters that are typed at the given times."""
    typed, times = "", {tenth / 10 for tenth in range(5, seconds * 10, 5)} | set(letters)
    for time in sorted(times):
        typed += letters.get(time, "")
        line = text(typed, (300, 26))
        if time in letters or int(time * 2) % 2:
            ink = np.flatnonzero((line < 200).any(axis=(0, 2)))
            line[2:24, ink.max(initial=0) + 2 :][:, : 10 if block else 2] = 0
        yield time, line, 20, 70


def spinner(seconds):
    for number in range(1, seconds * 15):
        image, angle = Image.new("RGB", (40, 40), "white"), number * 2 * math.pi / 14
        x, y = 20 + 14 * math.cos(angle), 20 + 14 * math.sin(angle)
        ImageDraw.Draw(image).ellipse((x - 4, y - 4, x + 4, y + 4), "navy")
        yield number / 15 + 0.02, np.array(image), 560, 80


def kept_times(scenes, seconds, index):
    """Where in the source each part of the clip begins."""
    pictures = heapq.merge([(0, PAGE)], *scenes, key=lambda picture: picture[0])
    write_footage("a.mp4", pictures, seconds, START, index, gop=40)
    made = recorder.clip("a.mp4", "b.mp4", skip_idle="0.5s", index=True)
    clip = Footage("b.mp4")
    clip.close()
    assert made.duration == pytest.approx(Video("b.mp4").duration, abs=0.002) and not made.gaps
    assert probe("b.mp4")
    return [round(stretch.wall_start - START, 1) for stretch in clip.clock.stretches]


@pytest.fixture(params=[False, True], ids=["decoded", "indexed"])
def index(request, user):
    return request.param


def test_a_clock_a_caret_and_a_spinner_are_idle(index):
    scenes = [clock(START, 50), typing({}, 50), spinner(50)]
    assert [time for time in kept_times(scenes, 50, index) if time > 1.1] == []


def test_a_clock_without_seconds_is_idle(index):
    scenes = [clock(START, 900, form="%H:%M", step=60)]
    assert [time for time in kept_times(scenes, 900, index) if time > 121] == []


@pytest.mark.parametrize("block", [False, True], ids=["bar", "block"])
def test_each_typed_letter_is_kept(index, block):
    letters = {
        8.2: "l",
        14.0: "i",
        20.0: ".",
        21.0: "m",
        22.0: "m",
        23.0: "m",
        24.0: "m",
        33.3: "W",
    }
    kept = kept_times([clock(START, 45), typing(letters, 45, block)], 45, index)
    assert [time for time in kept if time > 1.1] == list(letters)


def test_small_brief_and_faint_changes_are_kept(index):
    scenes = [
        clock(START, 45),
        [(6.3, solid(6, 6, (200, 0, 0)), 30, 30), (12.3, solid(6, 6, (0, 80, 0)), 30, 30)],
        [(18.3, solid(200, 40, 247), 30, 60)],
        [(24.3, solid(100, 20, 0), 30, 105), (24.35, solid(100, 20, 255), 30, 105)],
        [(30.3 + 2 * step, text(f"step {step}", (90, 26)), 250, 20) for step in range(6)],
    ]
    wanted = [6.3, 12.3, 18.3, 24.3, *(round(30.3 + 2 * step, 1) for step in range(6))]
    assert [time for time in kept_times(scenes, 45, index) if time > 1.1] == wanted


def test_a_change_at_a_boundary_and_a_mark_are_kept(index):
    for number, level in enumerate((50, 50, 200)):
        start = 1.7e9 + 60 * number
        marks = [(30.0, "here")] if number == 1 else []
        pictures = [(0, solid(320, 180, level))]
        write_footage(segment_path("kiosk", start), pictures, 60, start, index, marks)
    made = recorder.clip("kiosk", "a.mp4", skip_idle=1)
    brighter = next(shot.time for shot in Video("a.mp4").shots if shot.luma.mean() > 150)
    (chapter,) = probe("a.mp4")["chapters"]
    assert (made.duration, float(chapter["start_time"]), brighter) == (3, 1, 2)


@pytest.mark.slow
def test_a_real_terminal(x11, owned):
    terminal = subprocess.Popen(["xterm", "-bc", "-title", "typed", "-e", "cat"])
    try:
        x11.start("a.mp4", "--window=typed", "--wait=20", "--no-cursor")
        x11.desktop.move_pointer(50, 50)
        for letter in "ab":
            x11.run_for(6)
            x11.desktop.run("xdotool", "type", letter)
        x11.run_for(6)
        x11.client.stop()
    finally:
        terminal.kill()
        terminal.wait()
    made = recorder.clip("a.mp4", "b.mp4", skip_idle=0.3)
    inks = [(shot.luma[:16, :8] < 100).sum() for shot in Video("b.mp4").shots]
    assert made.duration < 2 and len(set(inks)) > 1
    assert (
        np.abs(Video("b.mp4").last.luma - Video("a.mp4").last.luma.astype(int))[:, :13].max() < 60
    )


@pytest.mark.real_time
def test_audio_is_not_idle(x11, log_in, owned):
    server = log_in(PulseAudio())
    x11.start("a.mp4", "--audio=system")
    x11.run_for(2)
    player = Player(server)
    until(lambda: x11.status().audio[0].level > -30)
    x11.run_for(1.5)
    player.close()
    x11.run_for(2.5)
    x11.client.stop()
    made = recorder.clip("a.mp4", "b.mp4", skip_idle=0.2)
    loud = [(np.abs(Sound(name).samples) > 0.05).sum() for name in ("a.mp4", "b.mp4")]
    assert loud[1] == pytest.approx(loud[0], rel=0.02)
    assert made.duration < Video("a.mp4").duration - 2


@pytest.mark.parametrize("lasts", [1, 5, 20])
def test_a_message_in_the_place_of_a_clock_is_kept(index, lasts):
    def with_message(time, picture, *corner):
        if 8 <= time < 8 + lasts:
            picture = picture.copy()
            picture[..., 0] = 255  # Its digits turn red.
        return time, picture, *corner

    kept = kept_times([(with_message(*tick) for tick in clock(START, 38))], 38, index)
    assert {8, 8 + lasts} <= set(kept) and len(kept) <= 6


def test_an_error_that_flashes_in_a_counter_is_kept(index):
    counter = [(step / 5, text(f"{step % 100:02}%", (60, 26)), 250, 20) for step in range(1, 99)]
    counter[60] = (counter[60][0], text("ERR", (60, 26)), 250, 20)
    recorder.clip(
        write_footage("c.mp4", [(0, PAGE), *counter], 20, START, index), "d.mp4", skip_idle=0.1
    )
    wanted = recorder.frame_at("c.mp4", counter[60][0])[20:46, 250:310, 1].astype(int)
    assert min(np.abs(s.rgb[20:46, 250:310, 1] - wanted).max() for s in Video("d.mp4").shots) < 40


def test_a_clip_of_a_recording_that_begins_idle_is_valid(index):
    """Its first keyframe is copied, and the frame right after it is a new keyframe."""
    write_footage("a.mp4", [(0, PAGE), (5, solid(300, 200, 0), 0, 0)], 8, START, index)
    recorder.clip("a.mp4", "b.mp4", skip_idle=0.3)
    assert [shot.keyframe for shot in Video("b.mp4").shots[:2]] == [True, True]


def test_circling_is_kept_even_if_only_the_pictures_tell(index):
    """As in another program's video."""

    def circling():
        for number in range(8 * 30):
            picture, angle = solid(120, 120, 255), number * 2 * math.pi / 30
            x, y = round(50 + 35 * math.cos(angle)), round(50 + 35 * math.sin(angle))
            picture[y : y + 19, x : x + 12] = 0
            yield 5 + number / 30, picture, 100, 5

    write_footage("a.mp4", [(0, PAGE), *circling()], 18, START, index)
    assert recorder.clip("a.mp4", "b.mp4", skip_idle=0.3).duration == pytest.approx(8.6, abs=0.1)


def moves_in(path):
    places = [shot.luma[190:230, 290:330].astype(int) for shot in Video(path).shots]
    return sum(np.abs(one - other).max() > 60 for one, other in itertools.pairwise(places))


@pytest.mark.parametrize("flags", ["", pytest.param("--index", marks=pytest.mark.slow)])
def test_a_pointer_that_goes_to_and_fro_in_one_place_is_kept(x11, flags):
    x11.desktop.move_pointer(300, 200)
    x11.start("a.mp4", *flags.split())
    x11.run_for(1)
    steps = itertools.takewhile(lambda _: x11.status().duration < 6, itertools.count())
    for step in paced(steps, 10):
        x11.desktop.move_pointer(304 + step % 2 * 4, 200)
    x11.client.stop()
    recorder.clip("a.mp4", "cut.mp4", start=0.5)
    for source in ("a.mp4", "cut.mp4"):
        recorder.clip(source, "b.mp4", skip_idle=0.1, overwrite=True)
        assert moves_in("b.mp4") == moves_in(source) > 4


@pytest.mark.slow
def test_so_is_one_that_the_compositor_draws(user, client, log_in, owned):
    sway = Stage(log_in(Sway()), user, client)
    mouse = owned(Mouse(sway.desktop.name, sway.desktop.size))
    mouse.move(300, 200)
    sway.start("a.mp4", "--index")
    sway.run_for(1)
    steps = itertools.takewhile(lambda _: sway.status().duration < 6, itertools.count())
    for step in paced(steps, 10):
        mouse.move(304 + step % 2 * 4, 200)
    client.stop()
    recorder.clip("a.mp4", "b.mp4", skip_idle=0.1)
    assert moves_in("b.mp4") == moves_in("a.mp4") > 4
