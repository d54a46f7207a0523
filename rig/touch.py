"""A real Xorg with a touch screen, which Xvfb cannot have. Its `inputtest` driver is the finger."""

import socket
import struct
import tempfile
from pathlib import Path

from rig.waiting import until
from rig.x11 import Xvfb

_CONFIG = """
Section "ServerFlags"
    Option "AutoAddDevices" "false"
    Option "AutoAddGPU" "false"
EndSection
Section "Device"
    Identifier "card"
    Driver "dummy"
    VideoRam 16384
EndSection
Section "Screen"
    Identifier "screen"
    Device "card"
    DefaultDepth 24
    SubSection "Display"
        Virtual 640 480
    EndSubSection
EndSection
Section "InputDevice"
    Identifier "touch"
    Driver "inputtest"
    Option "DeviceType" "Touch"
    Option "SocketPath" "{socket}"
    Option "TransformationMatrix" "{matrix}"
EndSection
Section "ServerLayout"
    Identifier "layout"
    Screen "screen"
    InputDevice "touch"
EndSection
"""
_VERSION, _SYNC, _TOUCH = 0, 1, 6  # the driver's messages
BEGIN, UPDATE, END = 18, 19, 20  # XInput's
_AXIS_STEPS = 1 << 16


class TouchScreen(Xvfb):
    def __init__(self, matrix):
        """The matrix is the screen's calibration, as nine numbers."""
        self._matrix = matrix
        self._folder = tempfile.TemporaryDirectory()
        super().__init__((640, 480))

    def _command(self, depth):
        folder = Path(self._folder.name)
        (folder / "conf").write_text(_CONFIG.format(socket=folder / "socket", matrix=self._matrix))
        files = "-config", folder / "conf", "-configdir", folder, "-logfile", folder / "log"
        return ["/usr/lib/xorg/Xorg", *files, "-novtswitch", "-sharevts"]

    def _while_starting(self):
        """The server is ready only once the driver has its client."""
        self._finger = socket.socket(socket.AF_UNIX)
        until(lambda: self._finger.connect_ex(f"{self._folder.name}/socket") == 0)
        self._send(_VERSION, struct.pack("=HH", 1, 1))

    def _send(self, type, body=b"", is_answered=True):
        self._finger.sendall(struct.pack("=II", 8 + len(body), type) + body)
        if is_answered:
            self._finger.recv(64)

    def touch(self, phase, x, y, finger=1):
        axes = [(at + 0.5) * _AXIS_STEPS / side for at, side in zip((x, y), self.size, strict=True)]
        self._send(_TOUCH, struct.pack("=III8s4x2d1008x", finger, phase, 0, b"\3", *axes), False)
        self._send(_SYNC)

    def close(self):
        super().close()
        self._finger.close()
        self._folder.cleanup()
