"""A real wlroots compositor, and a client that draws on any Wayland compositor."""

import contextlib
import mmap
import os
import select
import shlex
import socket
import threading

import numpy as np

from recorder.sources.wayland.desktop import Desktop
from recorder.sources.wayland.wire import words
from recorder.system.memfd import new_memfd
from rig import card
from rig.servers import Servers

_BUFFERS = 4


class WaylandPainter(card.Drawing):
    """A window that fills one output. It has the methods of the X11 painter."""

    def __init__(self, display, size, fullscreen_on=None):
        self.width, self.height = size
        self.waits_until_shown = True
        self.repaints = set()  # the times at which the compositor showed something new
        self._desktop = desktop = Desktop(display)
        self._wire = wire = desktop.connection
        self._picture = np.zeros(size[::-1], np.uint32)
        self._drawn, self._configured = [], False
        shell = desktop.bind("xdg_wm_base", 1, lambda _, serial: wire.send(shell, 3, serial))
        wire.send(desktop.bind("wl_compositor", 4), 0, surface := wire.new())
        self._surface = surface
        wire.send(desktop.bind("wp_viewporter", 1), 1, viewport := wire.new(), surface)

        def on_configure(_, serial):
            wire.send(window, 4, serial)
            self._configured = True

        def on_size(event, body):  # whatever the output's scale, a pixel of ours is one of its
            if event == 0 and min(words(body)[:2]) > 0:
                wire.send(viewport, 2, *words(body)[:2])

        wire.send(shell, 2, window := wire.new(on_configure), surface)
        wire.send(window, 1, top := wire.new(on_size))
        for output in desktop.outputs.values():
            if output.name == fullscreen_on:
                wire.send(top, 11, output.object)
        self._make_buffers(desktop.bind("wl_shm", 1))
        wire.send(surface, 6)
        assert wire.wait_until(lambda: self._configured, 20)

    def _make_buffers(self, shm):
        wire, length = self._wire, self._picture.nbytes
        with open(new_memfd(_BUFFERS * length), "r+b") as file:
            memory = np.frombuffer(mmap.mmap(file.fileno(), 0), np.uint32)
            wire.send(shm, 0, pool := wire.new(), _BUFFERS * length, fd=file.fileno())
        self._free, self._stale = [], {}
        for index, pixels in enumerate(memory.reshape(_BUFFERS, self.height, self.width)):
            buffer = []
            buffer += [wire.new(lambda *_, buffer=buffer: self._free.append(buffer)), pixels]
            wire.send(
                pool, 0, buffer[0], index * length, self.width, self.height, 4 * self.width, 1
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
        assert wire.wait_until(lambda: self._free, 20)
        name, pixels = self._free.pop()
        for rects in self._stale.values():
            rects.update(self._drawn)
        for x, y, width, height in self._stale[name]:
            pixels[y : y + height, x : x + width] = self._picture[y : y + height, x : x + width]
        self._stale[name].clear()
        wire.send(self._surface, 1, name, 0, 0)
        while self._drawn:
            wire.send(self._surface, 9, *self._drawn.pop())
        wire.send(
            self._surface, 3, wire.new(lambda _, at: (shown.append(at), self.repaints.add(at)))
        )
        wire.send(self._surface, 6)
        assert wire.wait_until(lambda: shown or not self.waits_until_shown, 20)

    def draw_card(self, number=0):
        for _ in range(2):  # the second is at the size that the first was told
            super().draw_card(number)

    def set_cursor(self):
        """An orange square of 8 pixels with its hotspot at 2, 3. The pointer must be here."""
        wire, desktop, entered = self._wire, self._desktop, []
        pointer = wire.new(lambda event, body: event == 0 and entered.append(words(body)[0]))
        wire.send(desktop.bind("wl_seat", 1), 0, pointer)
        assert wire.wait_until(lambda: entered, 20)
        with open(new_memfd(256), "r+b", buffering=0) as file:
            file.write(np.full(64, 0xFFFF8000, np.uint32))
            wire.send(desktop.bind("wl_shm", 1), 0, pool := wire.new(), 256, fd=file.fileno())
        wire.send(pool, 0, buffer := wire.new(), 0, 8, 8, 32, 0)
        wire.send(desktop.bind("wl_compositor", 4), 0, surface := wire.new())
        wire.send(pointer, 0, entered[0], surface, 2, 3)
        wire.send(surface, 1, buffer, 0, 0)
        wire.send(surface, 9, 0, 0, 8, 8)
        wire.send(surface, 6)
        assert wire.round_trip(20)

    def close(self):
        self._desktop.close()


class Sway:
    """Shows the test card. SWAY may name another build, and SWAY_WITHOUT an interface to hide."""

    def __init__(self, size=(640, 360), draw=True, config="", xwayland=False, inside=None):
        """With another Sway to be `inside`, it also has an output there, until that is closed."""
        self.size = size
        self.servers = servers = Servers(unprivileged=True)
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
                and "HEADLESS" in self.tell("-t", "get_outputs", check=False)
            ),
            WLR_BACKENDS="headless" + ",wayland" * bool(inside),
            **(inside.env if inside else {}),
            WLR_RENDERER="pixman",
            WLR_LIBINPUT_NO_DEVICES="1",
        )
        self.env = {"WAYLAND_DISPLAY": self.name}
        if hidden := os.environ.get("SWAY_WITHOUT"):
            self.env = Without(self.name, hidden).env
        self.painter = self.open_window(size)
        self.show = self.painter.show
        if draw:
            self.painter.draw_card()

    def open_window(self, size, output="HEADLESS-1"):
        # Tiled: with two outputs, sway 1.7 hands any client a stale copy of a fullscreen window.
        self.tell("focus output", output)
        return WaylandPainter(self.name, size)

    def tell(self, *words, check=True):
        return self.servers.run("swaymsg", *words, check=check)

    def exit(self):
        self.process.terminate()
        self.process.wait()

    def close(self):
        self.painter.close()
        self.servers.close()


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
