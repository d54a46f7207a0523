"""`--capture texture`."""

from pathlib import Path

import numpy as np
import pytest

from rig.patches import FORK_SERVER, patch
from rig.stage import Stage
from rig.video import Video
from rig.x11 import Xvfb


def test_capture_to_a_texture(screen, user, client):
    stage = Stage(screen, user, client, "--capture", "texture")
    screen.move_pointer(400, 200)
    started = stage.start("a.mp4")
    assert started.convert == "gpu" and not any("through memory" in n for n in started.notes)
    stage.play([1, 2, 3])
    screen.painter.draw_card(3)  # damage, but no change
    Stage(screen, user, client).record("plain.mp4", "--duration", "0.1")
    video = stage.stop(started.name)
    assert video.numbers == [0, 1, 2, 3]
    assert np.abs(video.last.rgb - Video("plain.mp4").last.rgb).max() < 30


def test_a_texture_that_cannot_be_had_falls_back(log_in, user):
    log_in(Xvfb(arguments=["-extension", "GLX"]))
    done = user.json("record", "a.mp4", "--capture", "texture", "--duration", "0.2")
    assert any("through memory" in warning for warning in done["notes"])
    assert Video("a.mp4").numbers == [0]


RESET_ON_DEMAND = """
import pathlib, sys
from OpenGL.error import GLError
from recorder.gl import passes
from recorder.gl.driver import GL

draw, flag = passes.draw_part, pathlib.Path.home() / "reset"

def draw_part(rect):
    if flag.exists() and flag.read_text() == sys._getframe(1).f_globals["__name__"]:
        raise GLError(GL.GL_CONTEXT_LOST)
    draw(rect)

passes.draw_part = draw_part
"""


@pytest.mark.own_daemon
@pytest.mark.parametrize("noticed_in", ["sources.texture_canvas", "gl.overlay", "gl.passes"])
def test_capture_to_a_texture_goes_on_through_memory(x11, noticed_in):
    patch(x11.user, RESET_ON_DEMAND, FORK_SERVER)
    x11.user.start_daemon()
    x11.desktop.move_pointer(400, 200)
    flags = "--convert=gpu", "--capture=texture", "--mask=100x100+500+200"
    assert not any("through memory" in warning for warning in x11.start("a.mp4", *flags).notes)
    told = x11.client.events(timeout=20)
    x11.play([1, 2])
    Path("reset").write_text(f"recorder.{noticed_in}")
    x11.play([3])
    assert next(told)["event"] == "converter_changed"
    x11.play([4, 5])
    x11.user.run("record", "plain.mp4", "--duration=0.1", flags[-1])
    video = x11.stop()
    assert video.numbers == [0, 1, 2, 3, 4, 5] and next(told)["event"] == "stopped"
    assert np.abs(video.last.rgb - Video("plain.mp4").last.rgb).max() < 30
