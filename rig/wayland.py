"""A real wlroots compositor, and a client that draws on any Wayland compositor."""

import contextlib
import mmap
import os
import select
import shlex
import socket
import threading
from pathlib import Path

import numpy as np

from recorder.sources.wayland.desktop import Desktop
from recorder.sources.wayland.protocol import (
    LAYER_SHELL,
    LAYER_SURFACE,
    WL_BUFFER,
    WL_CALLBACK,
    WL_SHM,
    WL_SHM_FORMAT_ARGB8888,
    WL_SHM_FORMAT_XRGB8888,
    WL_SHM_POOL,
    Interface,
)
from recorder.sources.wayland.wire import string, words
from recorder.system.memory import new_memfd
from rig import card
from rig.servers import Servers, give_up_the_display
from rig.waiting import SLOWNESS

_BUFFERS = 4
_PATIENCE = 20 * SLOWNESS
_LEFT_BUTTON = 0x110
_OVERLAY, _TOP_LEFT = 3, 1 | 4  # a panel's layer, and its anchor
COMPOSITOR = Interface("wl_compositor", "create_surface")
SURFACE = Interface(
    "wl_surface",
    "destroy attach damage frame set_opaque_region set_input_region commit "
    "set_buffer_transform set_buffer_scale damage_buffer",
)
SEAT = Interface("wl_seat", "get_pointer")
POINTER = Interface("wl_pointer", "set_cursor", "enter")
MOUSE_MANAGER = Interface("zwlr_virtual_pointer_manager_v1", "create_virtual_pointer")
MOUSE = Interface("zwlr_virtual_pointer_v1", "motion motion_absolute button axis frame")
VIEWPORTER = Interface("wp_viewporter", "destroy get_viewport")
VIEWPORT = Interface("wp_viewport", "destroy set_source set_destination")
WM_BASE = Interface("xdg_wm_base", "destroy create_positioner get_xdg_surface pong", "ping")
XDG_SURFACE = Interface(
    "xdg_surface", "destroy get_toplevel get_popup set_window_geometry ack_configure", "configure"
)
TOPLEVEL = Interface(
    "xdg_toplevel",
    "destroy set_parent set_title set_app_id show_window_menu move resize set_max_size "
    "set_min_size set_maximized unset_maximized set_fullscreen",
    "configure",
)


class WaylandPainter(card.Drawing):
    """A window that fills one output. It has the methods of the X11 painter."""

    def __init__(self, display, size, fullscreen_on=None, title=None):
        self.width, self.height = size
        self.waits_until_shown = True
        self.repaints = set()  # the times at which the compositor showed something new
        self._desktop = desktop = Desktop(display)
        self._wire = wire = desktop.connection
        self._picture = np.zeros(size[::-1], np.uint32)
        self._drawn, self._configured = [], False
        shell = desktop.bind(WM_BASE, 1, lambda _, serial: wire.send(shell, "pong", serial))
        wire.send(desktop.bind(COMPOSITOR, 4), "create_surface", surface := wire.new(SURFACE))
        self._surface = surface
        wire.send(
            desktop.bind(VIEWPORTER, 1), "get_viewport", viewport := wire.new(VIEWPORT), surface
        )

        def on_configure(_, serial):
            wire.send(window, "ack_configure", serial)
            self._configured = True

        def on_size(_, body):  # whatever the output's scale, a pixel of ours is one of its
            if min(words(body)[:2]) > 0:
                wire.send(viewport, "set_destination", *words(body)[:2])

        wire.send(shell, "get_xdg_surface", window := wire.new(XDG_SURFACE, on_configure), surface)
        wire.send(window, "get_toplevel", top := wire.new(TOPLEVEL, on_size))
        if title:
            wire.send(top, "set_title", string(title))
        for output in desktop.outputs.values():
            if output.name == fullscreen_on:
                wire.send(top, "set_fullscreen", output.object)
        self._make_buffers(desktop.bind(WL_SHM, 1))
        wire.send(surface, "commit")
        assert wire.wait_until(lambda: self._configured, _PATIENCE)

    def _make_buffers(self, shm):
        wire, length = self._wire, self._picture.nbytes
        with open(new_memfd(_BUFFERS * length), "r+b") as file:
            memory = np.frombuffer(mmap.mmap(file.fileno(), 0), np.uint32)
            wire.send(
                shm,
                "create_pool",
                pool := wire.new(WL_SHM_POOL),
                _BUFFERS * length,
                fd=file.fileno(),
            )
        self._free, self._stale = [], {}
        for index, pixels in enumerate(memory.reshape(_BUFFERS, self.height, self.width)):
            buffer = []
            buffer += [
                wire.new(WL_BUFFER, lambda *_, buffer=buffer: self._free.append(buffer)),
                pixels,
            ]
            wire.send(
                pool,
                "create_buffer",
                buffer[0],
                index * length,
                self.width,
                self.height,
                4 * self.width,
                WL_SHM_FORMAT_XRGB8888,
            )
            self._free.append(buffer)
            self._stale[buffer[0]] = set()

    @staticmethod
    def pixmap(rgb):
        return (rgb @ np.array([1 << 16, 1 << 8, 1]) | 0xFF000000).astype(np.uint32)

    def put(self, rgb, x=0, y=0):
        self.copy(self.pixmap(rgb), 0, 0, x, y, *rgb.shape[1::-1])

    def copy(self, pixmap, from_x, from_y, x, y, width, height):
        part = pixmap[from_y : from_y + height, from_x : from_x + width]
        self._picture[y : y + height, x : x + width] = part
        self._drawn.append((x, y, width, height))

    @contextlib.contextmanager
    def at_once(self):
        yield
        wire, shown = self._wire, []
        wire.dispatch()
        assert wire.wait_until(lambda: self._free, _PATIENCE)
        name, pixels = self._free.pop()
        for rects in self._stale.values():
            rects.update(self._drawn)
        for x, y, width, height in self._stale[name]:
            pixels[y : y + height, x : x + width] = self._picture[y : y + height, x : x + width]
        self._stale[name].clear()
        wire.send(self._surface, "attach", name, 0, 0)
        while self._drawn:
            wire.send(self._surface, "damage_buffer", *self._drawn.pop())
        wire.send(
            self._surface,
            "frame",
            wire.new(WL_CALLBACK, lambda _, at: (shown.append(at), self.repaints.add(at))),
        )
        wire.send(self._surface, "commit")
        assert wire.wait_until(lambda: shown or not self.waits_until_shown, _PATIENCE)

    def draw_card(self, number=0):
        for _ in range(2):  # the second is at the size that the first was told
            super().draw_card(number)

    def set_cursor(self):
        """An orange square of 8 pixels with its hotspot at 2, 3. The pointer must be here."""
        wire, desktop, entered = self._wire, self._desktop, []
        pointer = wire.new(POINTER, lambda _, body: entered.append(words(body)[0]))
        wire.send(desktop.bind(SEAT, 1), "get_pointer", pointer)
        assert wire.wait_until(lambda: entered, _PATIENCE)
        with open(new_memfd(256), "r+b", buffering=0) as file:
            file.write(np.full(64, 0xFFFF8000, np.uint32))
            wire.send(
                desktop.bind(WL_SHM, 1),
                "create_pool",
                pool := wire.new(WL_SHM_POOL),
                256,
                fd=file.fileno(),
            )
        wire.send(
            pool,
            "create_buffer",
            buffer := wire.new(WL_BUFFER),
            0,
            8,
            8,
            32,
            WL_SHM_FORMAT_ARGB8888,
        )
        wire.send(desktop.bind(COMPOSITOR, 4), "create_surface", surface := wire.new(SURFACE))
        wire.send(pointer, "set_cursor", entered[0], surface, 2, 3)
        wire.send(surface, "attach", buffer, 0, 0)
        wire.send(surface, "damage_buffer", 0, 0, 8, 8)
        wire.send(surface, "commit")
        assert wire.round_trip(20)

    def close(self):
        self._desktop.close()


class Panel:
    """One colour at a fixed logical place of a monitor, whatever its scale."""

    def __init__(self, display, monitor, place, colour):
        self._desktop = desktop = Desktop(display)
        wire, serials, shown = desktop.connection, [], []
        shm, layers = desktop.bind(WL_SHM, 1), desktop.bind(LAYER_SHELL, 1)
        output = next(one.object for one in desktop.outputs.values() if one.name == monitor)
        wire.send(desktop.bind(COMPOSITOR, 4), "create_surface", surface := wire.new(SURFACE))
        panel = wire.new(LAYER_SURFACE, lambda _, body: serials.append(words(body)[0]))
        wire.send(layers, "get_layer_surface", panel, surface, output, _OVERLAY, string("rig"))
        wire.send(panel, "set_size", *place.size)
        wire.send(panel, "set_anchor", _TOP_LEFT)
        wire.send(panel, "set_margin", place.y, 0, 0, place.x)
        wire.send(surface, "commit")
        assert wire.wait_until(lambda: serials, _PATIENCE)
        wire.send(panel, "ack_configure", serials[-1])
        pixels = WaylandPainter.pixmap(np.full((place.area, 3), colour))
        with open(new_memfd(pixels.nbytes), "r+b", buffering=0) as file:
            file.write(pixels)
            wire.send(
                shm, "create_pool", pool := wire.new(WL_SHM_POOL), pixels.nbytes, fd=file.fileno()
            )
        layout = *place.size, 4 * place.width, WL_SHM_FORMAT_XRGB8888
        wire.send(pool, "create_buffer", buffer := wire.new(WL_BUFFER), 0, *layout)
        wire.send(surface, "attach", buffer, 0, 0)
        wire.send(surface, "frame", wire.new(WL_CALLBACK, lambda *_: shown.append(True)))
        wire.send(surface, "commit")
        assert wire.wait_until(lambda: shown, _PATIENCE)

    def close(self):
        self._desktop.close()


class Mouse:
    """A wlroots compositor takes it for a real one."""

    def __init__(self, display, desktop_size):
        self._desktop, self._size = Desktop(display), desktop_size
        self._wire = wire = self._desktop.connection
        manager = self._desktop.bind(MOUSE_MANAGER, 1)
        self._id = wire.new(MOUSE)
        wire.send(manager, "create_virtual_pointer", 0, self._id)
        assert wire.round_trip(20)

    def _send(self, request, *arguments):
        self._wire.send(self._id, request, 0, *arguments)
        self._wire.send(self._id, "frame")
        assert self._wire.round_trip(20)

    def move(self, x, y):
        self._send("motion_absolute", x, y, *self._size)

    def press(self, is_down=True):
        self._send("button", _LEFT_BUTTON, int(is_down))

    def close(self):
        self._desktop.close()


class Sway:
    """Shows the test card. SWAY may name another build, and SWAY_WITHOUT an interface to hide."""

    def __init__(self, size=(640, 360), draw=True, config="", xwayland=False, inside=None):
        """With another Sway to be `inside`, it also has an output there, until that is closed."""
        self.size = size
        self.servers = servers = self._servers()
        (servers.folder / "config").write_text(
            "output HEADLESS-1 resolution {}x{} position 0 0\n".format(*size)
            + f"xwayland {'force' if xwayland else 'disable'}\n"
            + f"swaybg_command -\ndefault_border none\n{config}\n"
        )
        servers.env["SWAYSOCK"] = str(servers.folder / "ipc")
        self.name = str(servers.folder / "wayland-1")
        self.process = servers.start(
            *(*shlex.split(os.environ.get("SWAY", "sway")), "-D", "noatomic", "-c", "config"),
            ready=lambda: (
                os.path.exists(self.name)
                and "HEADLESS" in self.tell("-t", "get_workspaces", check=False)
            ),
            **({"WLR_BACKENDS": "headless,wayland", **inside.env} if inside else {}),
            WLR_LIBINPUT_NO_DEVICES="1",
        )
        self.env = {"WAYLAND_DISPLAY": self.name}
        if hidden := os.environ.get("SWAY_WITHOUT"):
            self.env = Without(self.name, hidden).env
        self.painter = self.open_window(size)
        self.show = self.painter.show
        if draw:
            self.painter.draw_card()

    def _servers(self):
        servers = Servers(unprivileged=True)
        servers.env |= {"WLR_BACKENDS": "headless", "WLR_RENDERER": "pixman"}
        return servers

    def open_window(self, size, output="HEADLESS-1", title=None):
        # Tiled: with two outputs, sway 1.7 hands any client a stale copy of a fullscreen window.
        self.tell("focus output", output)
        return WaylandPainter(self.name, size, title=title)

    def tell(self, *words, check=True):
        return self.servers.run("swaymsg", *words, check=check)

    def exit(self):
        self.process.terminate()
        self.process.wait()

    def close(self):
        self.painter.close()
        self.servers.close()


class SwayOnGpu(Sway):
    """Draws with OpenGL ES into dma-bufs. It needs the kernel of scripts/in-vm.

    With llvmpipe's `threads`, it says that a copy is ready before the pixels are there.
    """

    def __init__(self, size=(640, 360), draw=True, config="", threads=0):
        self._threads = threads
        super().__init__(
            size, draw, f"output Virtual-1 disable\noutput Virtual-2 disable\n{config}"
        )

    def _servers(self):
        give_up_the_display()
        servers = Servers()
        servers.start("seatd", ready=lambda: servers.listens("/run/seatd.sock"), SEATD_VTBOUND="0")
        servers.env |= {"WLR_BACKENDS": "drm,headless", "WLR_DRM_DEVICES": "/dev/dri/card0"}
        servers.env |= {"WLR_RENDERER": "gles2", "WLR_RENDERER_ALLOW_SOFTWARE": "1"}
        servers.env |= {"LP_NUM_THREADS": str(self._threads)}
        return servers


class Without:
    """A way to a compositor that hides one of its interfaces, by misspelling the name."""

    def __init__(self, display, interface):
        self.name = f"{display}-"
        self.env = {"WAYLAND_DISPLAY": self.name}
        self._display, self._hidden = display, interface.encode()
        self._listener = socket.create_server(self.name, family=socket.AF_UNIX)
        os.chmod(self.name, 0o777)  # for a compositor inside this one
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._pass_on, args=(client,), daemon=True).start()

    def _pass_on(self, client):
        with client, socket.socket(socket.AF_UNIX) as server, contextlib.suppress(OSError):
            server.connect(self._display)
            while True:
                for end in select.select([client, server], [], [])[0]:
                    data, descriptors, _, _ = socket.recv_fds(end, 1 << 16, 16)
                    if not data:
                        return
                    data = data.replace(self._hidden, self._hidden.upper())
                    socket.send_fds(client if end is server else server, [data], descriptors)
                    for descriptor in descriptors:
                        os.close(descriptor)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        Path(self.name).unlink(missing_ok=True)
