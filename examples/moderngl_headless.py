"""Renders with no display, as fast as it can, and drops nothing: python moderngl_headless.py OUT"""

import sys

import moderngl

import recorder

context = moderngl.create_context(standalone=True, backend="egl")
target = context.simple_framebuffer((640, 360), samples=4)
target.use()

with recorder.GLRecorder(sys.argv[1], size=target.size, fps=60) as video:
    for n in range(120):
        target.clear(0, 0, 0.2)
        target.clear(1, 1, 1, viewport=(5 * n, 160, 40, 40))
        video.capture(time=n / 60, framebuffer=target.glo)

print(video.output, video.frames, "frames")
