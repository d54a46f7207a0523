"""Asynchronous readback for any OpenGL program. It works in whichever context is current."""

from typing import TYPE_CHECKING

from recorder.media.dmabuf import DmaBuf, Plane
from recorder.system.loading import on_first_use

if TYPE_CHECKING:
    from recorder.gl.frame import Frame
    from recorder.gl.readback import Readback
    from recorder.gl.ring import RingFull
    from recorder.gl.sharing import FrameSender, receive_frames
    from recorder.gl.upload import SharedTexture
    from recorder.gl.windowing import shared_context
else:  # A process that only reads frames loads no OpenGL.
    __getattr__ = on_first_use(
        __name__,
        Frame="frame",
        FrameSender="sharing",
        Readback="readback",
        RingFull="ring",
        SharedTexture="upload",
        receive_frames="sharing",
        shared_context="windowing",
    )

__all__ = [
    "DmaBuf",
    "Frame",
    "FrameSender",
    "Plane",
    "Readback",
    "RingFull",
    "SharedTexture",
    "receive_frames",
    "shared_context",
]
