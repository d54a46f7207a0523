"""A real X server, and a client that draws on it."""

import contextlib
import io
import os
import signal
import socket
import struct
import subprocess

import numpy as np
import xcffib
import xcffib.xproto as xproto

from rig import card
from rig.manual import CHECKOUT

_PUT_IMAGE = 72


class Painter(card.Drawing):
    """One window with no decoration; by default it covers the screen."""

    def __init__(self, display, rect=None, managed=False, title=None, border=0):
        self.connection = xcffib.connect(display)
        self.core = self.connection.core
        screen = self.screen = self.connection.setup.roots[0]
        x, y, self.width, self.height = rect or (
            0,
            0,
            screen.width_in_pixels,
            screen.height_in_pixels,
        )
        self.window, self.gc = self.connection.generate_id(), self.connection.generate_id()
        self.core.CreateWindow(
            *(0, self.window, screen.root, x, y, self.width, self.height, border, 1, 0),
            *(xproto.CW.OverrideRedirect, [int(not managed)]),
        )
        self.core.CreateGC(self.gc, self.window, xproto.GC.GraphicsExposures, [0])
        if title:
            name, utf8 = (self.atom(name) for name in ("_NET_WM_NAME", "UTF8_STRING"))
            data = title.encode()
            self.core.ChangeProperty(0, self.window, name, utf8, 8, len(data), data)
        self.core.MapWindow(self.window)

    def atom(self, name):
        return self.core.InternAtom(False, len(name), name).reply().atom

    def is_shown(self):
        return self.core.GetWindowAttributes(self.window).reply().map_state == 2

    def _packed(self, rgb):
        bits = {16: (5, 6, 5), 24: (8, 8, 8), 30: (10, 10, 10)}[self.screen.root_depth]
        packed = np.zeros(rgb.shape[:2], np.uint32)
        for channel, count in enumerate(bits):
            levels = (rgb[..., channel].astype(np.uint32) * (2**count - 1) + 127) // 255
            packed = packed << count | levels
        if sum(bits) == 16:
            return np.pad(packed, ((0, 0), (0, packed.shape[1] % 2))).astype(np.uint16)
        return packed

    def put(self, rgb, x=0, y=0, drawable=None):
        for top in range(0, len(rgb), 64):  # a request has a size limit
            strip = rgb[top : top + 64]
            header = struct.pack(
                "=xB2xIIHHhhBB2x",
                *(xproto.ImageFormat.ZPixmap, drawable or self.window, self.gc),
                *(strip.shape[1], len(strip), x, y + top, 0, self.screen.root_depth),
            )
            self.core.send_request(_PUT_IMAGE, io.BytesIO(header + self._packed(strip).tobytes()))

    def pixmap(self, rgb):
        pixmap = self.connection.generate_id()
        self.core.CreatePixmap(self.screen.root_depth, pixmap, self.window, *rgb.shape[1::-1])
        self.put(rgb, drawable=pixmap)
        return pixmap

    def copy(self, pixmap, from_x, from_y, x, y, width, height):
        self.core.CopyArea(pixmap, self.window, self.gc, from_x, from_y, x, y, width, height)

    @contextlib.contextmanager
    def at_once(self):
        """What is drawn inside appears in one instant, and is there when this returns."""
        self.core.GrabServer()
        yield
        self.core.UngrabServer()
        self.core.GetInputFocus().reply()

    def close(self):
        self.connection.disconnect()


def popup_of(window, rect, managed=False, owner=None):
    """Another window of the same program."""
    popup, core, root = window.connection.generate_id(), window.core, window.screen.root
    settings = xproto.CW.BackPixel | xproto.CW.OverrideRedirect, [0x00FF00, int(not managed)]
    core.CreateWindow(0, popup, root, *rect, 0, 1, 0, *settings)
    if owner:
        core.ChangeProperty(
            0, popup, xproto.Atom.WM_TRANSIENT_FOR, xproto.Atom.WINDOW, 32, 1, [owner]
        )
    with window.at_once():
        core.MapWindow(popup)
    return popup


class Xvfb:
    """Shows the test card, with the pointer out of the way."""

    def __init__(self, size=(640, 360), depth=24, arguments=(), draw=True):
        self.size = size
        self.process = subprocess.Popen(
            [*self._command(depth), "-displayfd", "1", "-noreset", "-nolisten", "tcp", *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._while_starting()
        with self.process.stdout as pipe:
            self.name = f":{int(pipe.readline())}"
        self.env = {"DISPLAY": self.name}
        self._has_run_a_tool = False
        self._open_window(draw)
        self._first_properties = self._root_properties()

    def _command(self, depth):
        return ["Xvfb", "-screen", "0", "{}x{}x{}".format(*self.size, depth)]

    def _while_starting(self):
        """Another kind of server may need help to come up."""

    def _open_window(self, draw=True):
        self.painter = Painter(self.name)
        self.show = self.painter.show
        self.move_pointer(self.size[0] - 1, 0)
        if draw:
            self.painter.draw_card()

    def _root_properties(self):
        return set(self.painter.core.ListProperties(self.painter.screen.root).reply().atoms)

    def reset(self):
        """Makes it as it was at its start. Returns False if a test may have left a trace."""
        if self._has_run_a_tool or self.process.poll() is not None:
            return False
        self.process.send_signal(signal.SIGCONT)
        self.painter.close()
        self._open_window()
        core, root = self.painter.core, self.painter.screen.root
        return (
            list(core.QueryTree(root).reply().children) == [self.painter.window]
            and core.GetInputFocus().reply().focus == xproto.InputFocus.PointerRoot
            and self._root_properties() == self._first_properties
        )

    @staticmethod
    @contextlib.contextmanager
    def reserved():
        """The name of a display that does not run, and that no other test will take."""
        with socket.create_server(("127.0.0.1", 0)) as unique:
            yield f":{unique.getsockname()[1]}"

    def move_pointer(self, x, y):
        with self.painter.at_once():
            self.painter.core.WarpPointer(0, self.painter.screen.root, 0, 0, 0, 0, x, y)

    def draw(self, rgb, x=0, y=0):
        with self.painter.at_once():
            self.painter.put(rgb, x, y)

    def run(self, *command):
        self._has_run_a_tool = True  # such as xrandr or setxkbmap, whose changes last
        env = os.environ | self.env
        return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout

    def resize(self, width, height):
        """Never above the starting size."""
        mode = f"{width}x{height}"
        if mode not in self.run("xrandr").split():
            self.run(*f"xrandr --newmode {mode} 0 {width} 0 0 0 {height} 0 0 0".split())
            self.run("xrandr", "--addmode", "screen", mode)
        self.run("xrandr", "--output", "screen", "--mode", mode, "--fb", mode)

    def set_monitor(self, name, x, y, width, height, output="none"):
        self.run("xrandr", "--setmonitor", name, f"{width}/80x{height}/60+{x}+{y}", output)

    def exit(self):
        self.process.terminate()
        self.process.send_signal(signal.SIGCONT)  # A test may have frozen it.
        self.process.wait()

    def close(self):
        self.exit()
        self.painter.close()


# A program that draws card 5 on its display, and leaves it there.
DRAW = f"""
import os, sys; sys.path.insert(0, {str(CHECKOUT)!r})
from rig.x11 import Painter
painter = Painter(os.environ["DISPLAY"]); painter.draw_card(5)
painter.core.SetCloseDownMode(1); painter.show(5)
"""
MAGENTA = np.full((150, 250, 3), (255, 0, 255), np.uint8)


def cover(screen, owned):
    """Puts another program's window over a part of the screen."""
    other = owned(Painter(screen.name, (150, 160, 250, 150)))
    with other.at_once():
        other.put(MAGENTA)
