"""Drivers other than llvmpipe, and pictures to read back."""

import subprocess

import numpy as np

from recorder.gl.driver import GL
from recorder.gl.surface import RGBA8, Surface
from recorder.media.geometry import Size
from rig import card


def zink():
    """The variables that choose it. Mesa's own thread has a fault with it in version 22."""
    query = ["dpkg-query", "--show", "--showformat=${Version}", "libgl1-mesa-dri"]
    if int(subprocess.check_output(query).split(b".")[0]) < 24:
        return {"GALLIUM_DRIVER": "zink", "LIBGL_ALWAYS_SOFTWARE": "1", "GALLIUM_THREAD": "0"}
    return {
        "MESA_LOADER_DRIVER_OVERRIDE": "zink",
        "LIBGL_ALWAYS_SOFTWARE": "1",
        "LIBGL_KOPPER_DRI2": "1",
    }


def drawn_from(rgba, storage=RGBA8):
    """A surface that shows `rgba` as OpenGL would have rendered it, and is bound."""
    from OpenGL.raw.GL.VERSION.GL_1_1 import glTexSubImage2D

    surface = Surface(Size(*rgba.shape[1::-1]), storage)
    rows = np.ascontiguousarray(rgba[::-1])
    glTexSubImage2D(GL.GL_TEXTURE_2D, 0, *surface.size.rect, GL.GL_RGBA, GL.GL_UNSIGNED_BYTE, rows)
    GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, surface.framebuffer)
    return surface


def draw_card(number):
    return drawn_from(np.dstack([card.picture(320, 180, number), np.zeros((180, 320), np.uint8)]))
