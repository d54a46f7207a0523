"""`GLRecorder`: in every kind of context, with real toolkits, and in any order of teardown."""

import gc
import sys
import threading
import time
from contextlib import closing

import numpy as np
import pytest

import recorder
from recorder.encode.screen import ScreenEncoder
from recorder.gl import passes
from recorder.gl.egl import EglContext
from recorder.gl.inputs import InputCopier
from recorder.gl.ring import Ring
from rig import card
from rig.opengl import draw_card
from rig.video import Video
from rig.waiting import until


def test_explicit_times_drop_nothing(context, user):
    with recorder.GLRecorder("a.mp4", size=(320, 180), fps=50) as video:
        for number in range(100):
            with closing(draw_card(number)):
                assert video.capture(time=5 + number / 50)
        with pytest.raises(ValueError, match="after the previous frame"):
            video.capture(time=0)
    decoded = Video("a.mp4")
    assert (decoded.numbers, decoded.duration) == (list(range(100)), 2)
    assert decoded.times == pytest.approx([n / 50 for n in range(100)])
    assert np.abs(card.read_patches(decoded.last.rgb) - card.PATCHES).max() <= 3


def test_a_refused_input_leaves_its_time_free(context, user):
    draw_card(1)
    with recorder.GLRecorder("a.mp4", size=(320, 180)) as video:
        video.capture(0)
        with pytest.raises(recorder.UsageError, match="OpenGL name"):
            video.capture(1, texture="wrong")
        draw_card(2)
        video.capture(1)
    assert Video("a.mp4").time_of(2) == 1


def test_on_the_wall_clock_a_stuck_encoder_blocks_nothing(context, user, monkeypatch):
    encode, go = ScreenEncoder.encode, threading.Event()
    draw_card(1)
    with recorder.GLRecorder("a.mp4", size=(320, 180), fps=200) as video:
        video.capture()  # Only the first frame is waited for.
        monkeypatch.setattr(ScreenEncoder, "encode", lambda *a: go.wait(30) and encode(*a))
        taken = 0
        while video.dropped < 5:
            taken += video.capture()
        go.set()
    assert taken == 3 and Video("a.mp4").numbers == [1]


def test_the_file_goes_on_while_the_program_draws_nothing(context, user):
    draw_card(7)
    with recorder.GLRecorder("a.mkv", size=(320, 180)) as video:
        video.capture()
        until(lambda: video.frames >= 3)
        assert video.mark("still").time > 0.7
    assert Video("a.mkv").numbers == [7]


def test_a_slow_first_capture_keeps_its_time_in_the_file(context, user, monkeypatch):
    link, naps = passes.link, []
    draw_card(1)
    with recorder.GLRecorder("a.mp4", size=(320, 180)) as video:
        monkeypatch.setattr(passes, "link", lambda *a: naps.append(time.sleep(0.5)) or link(*a))
        video.capture()
        slept = 0.5 * len(naps)
        draw_card(2)
        until(video.capture)
    assert slept and Video("a.mp4").time_of(2) > slept - 0.02


def test_a_long_time_between_two_frames_spoils_no_later_one(context, user):
    times = [0, 1, 40 * 3600, 40 * 3600 + 1, 40 * 3600 + 2]
    with recorder.GLRecorder("a.mp4", size=(320, 180)) as video:
        for number, seconds in enumerate(times):
            draw_card(number)
            video.capture(seconds)
        with pytest.raises(recorder.UsageError, match="30 days"):
            video.capture(1e9)
    video = Video("a.mp4")
    assert [video.time_of(number) for number in range(5)] == pytest.approx(times, abs=0.001)


def test_a_recorder_says_that_it_has_reached_its_size(context, user, caplog):
    with recorder.GLRecorder("a.mp4", size=(320, 180), max_size="20k") as video:
        for number in range(2000):
            draw_card(number % 100)
            if not video.capture(number / 60):
                break
    assert video.reason == "max_size" and caplog.text.count("max_size") == 1


def test_ffv1_keeps_a_programs_pixels_exactly(context, user):
    with recorder.GLRecorder("a.mkv", size=(320, 180), codec="ffv1") as video:
        draw_card(1)
        video.capture(0)
    assert (recorder.frame_at("a.mkv", 0) == card.picture(320, 180, 1)).all()


def test_no_finalizer_runs_while_the_callers_state_is_set_aside(context, user, monkeypatch):
    seen, read = [], InputCopier.read
    monkeypatch.setattr(InputCopier, "read", lambda it: seen.append(gc.isenabled()) or read(it))
    draw_card(1)
    with recorder.GLRecorder("a.mp4", size=(320, 180)) as video:
        video.capture(0)
        assert seen == [False] and gc.isenabled()


def test_frames_that_die_with_their_context_are_reported(user, monkeypatch, caplog):
    with closing(EglContext.headless()) as context:
        context.make_current()
        video = recorder.GLRecorder("a.mp4", size=(320, 180))
        for number in range(5):
            if number == 3:
                video.flush()
                monkeypatch.setattr(Ring, "take", lambda *_, **__: None)  # The GPU is busy.
            draw_card(number)
            video.capture(number)
        context.release()
    with closing(EglContext.headless()) as successor:  # It often gets the same address.
        successor.make_current()
        with pytest.raises(recorder.StateError, match="not current"):
            video.capture(9)
        video.close()
        successor.release()
    assert Video("a.mp4").numbers == [0, 1, 2]
    assert video.dropped == 2 and "the last 2 frame(s)" in caplog.text


# Each defines `draw(level)`, which returns the arguments of `capture`, and `tear_down()`.
TOOLKITS = {
    "glfw": """
import glfw
from OpenGL import GL
glfw.init()
glfw.make_context_current(glfw.create_window(160, 90, "", None, None))
def draw(level):
    GL.glClearColor(level, level, level, 1)
    GL.glClear(GL.GL_COLOR_BUFFER_BIT)
    return {}
tear_down = glfw.terminate
""",
    "pygame": """
import pygame
from OpenGL import GL
pygame.display.init()
pygame.display.set_mode((160, 90), pygame.OPENGL | pygame.DOUBLEBUF)
def draw(level):
    pygame.display.flip()
    GL.glClearColor(level, level, level, 1)
    GL.glClear(GL.GL_COLOR_BUFFER_BIT)
    return {}
tear_down = pygame.quit
""",
    "pyglet": """
import pyglet
window = pyglet.window.Window(160, 90)
texture, target = pyglet.image.Texture.create(160, 90), pyglet.image.Framebuffer()
target.attach_texture(texture)
def draw(level):
    target.bind()
    pyglet.gl.glClearColor(level, level, level, 1)
    window.clear()
    pyglet.text.Label("Its finalizer deletes OpenGL objects.", x=500).draw()
    target.unbind()
    return {"texture": texture} if level < 0.5 else {"framebuffer": target}
tear_down = window.close
""",
    "moderngl": """
import moderngl
context = moderngl.create_context(standalone=True, backend="egl")
target = context.simple_framebuffer((400, 400))
target.viewport = 0, 0, 160, 90
target.use()
def draw(level):
    target.clear(level, level, level, viewport=target.viewport)
    return {"framebuffer": target}
tear_down = context.release
""",
    "qt": """
import gc
import sys
sys.path.append("/usr/lib/python3/dist-packages")
from PyQt5 import QtGui, sip
from OpenGL import GL
application = QtGui.QGuiApplication([])
surface, context = QtGui.QOffscreenSurface(), QtGui.QOpenGLContext()
surface.create(), context.create(), context.makeCurrent(surface)
target = QtGui.QOpenGLFramebufferObject(160, 90)
GL.glViewport(0, 0, 160, 90)
def draw(level):
    target.bind()
    GL.glClearColor(level, level, level, 1)
    GL.glClear(GL.GL_COLOR_BUFFER_BIT)
    target.release()
    return {"framebuffer": target}
def tear_down():
    for one in (target, context, surface, application):
        sip.delete(one)
""",
}
RECORD = """
import recorder
video = recorder.GLRecorder("a.mp4")
for n in range(20):
    video.capture(n / 30, **draw(n / 20))
"""
ENDINGS = ["video.close(); tear_down()", "tear_down(); video.close()", "tear_down()", "pass"]


# Each toolkit and each ending is quick once. The other pairs are long cases.
PAIRS = [
    pytest.param(toolkit, ending, marks=[] if row % len(ENDINGS) == column else pytest.mark.slow)
    for row, toolkit in enumerate(TOOLKITS)
    for column, ending in enumerate(ENDINGS)
]


@pytest.mark.parametrize(("toolkit", "ending"), PAIRS)
def test_no_order_of_teardown_hurts_a_toolkit(screen, user, toolkit, ending):
    program = user.spawn("-c", TOOLKITS[toolkit] + RECORD + ending, program=sys.executable)
    _, said = program.communicate(timeout=60)
    assert program.returncode == 0 and "Traceback" not in said, said
    video = Video("a.mp4")
    assert len(video.shots) == 20 or f"the last {20 - len(video.shots)} frame(s)" in said
    assert video.size == (160, 90) and len(video.shots) >= 17
    for number, shot in enumerate(video.shots):
        assert np.abs(shot.rgb - number / 20 * 255).max() < 4
