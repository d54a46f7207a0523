"""Records a GLFW program's own frames, on the wall clock: python glfw_window.py OUT"""

import math
import sys

import glfw
from OpenGL import GL

import recorder

glfw.init()
window = glfw.create_window(640, 360, "pulse", None, None)
glfw.make_context_current(window)

with recorder.GLRecorder(sys.argv[1], size=glfw.get_framebuffer_size(window), fps=30) as video:
    glfw.set_time(0)
    while (now := glfw.get_time()) < 2 and not glfw.window_should_close(window):
        GL.glClearColor(now / 2, 0.5 + 0.5 * math.sin(6 * now), 0.3, 1)
        GL.glClear(GL.GL_COLOR_BUFFER_BIT)
        video.capture()  # before the swap, while the back buffer holds the frame
        glfw.swap_buffers(window)
        glfw.wait_events_timeout(1 / 120)

glfw.terminate()
print(video.output, video.frames, "frames")
