"""A real GNOME Shell 48 with its own portal and dialog. `make test-gnome` gives it a root."""

import contextlib
import json

from jeepney import DBusErrorResponse

from rig.bus import Service
from rig.servers import Servers
from rig.waiting import paced, until
from rig.wayland import WaylandPainter

_PORTAL = "org.freedesktop.portal.Desktop"
_DISPLAY_CONFIG = ("org.gnome.Mutter.DisplayConfig", "/org/gnome/Mutter/DisplayConfig")
_CLICK = """{
    const {Clutter} = imports.gi;
    globalThis.mouse ??= Clutter.get_default_backend().get_default_seat().create_virtual_device(0);
    mouse.notify_absolute_motion(0, %d, %d);
    for (const state of %s) mouse.notify_button(0, 1, state);
}"""
_DIALOG = """global.display.list_all_windows().filter(one => one.get_wm_class()?.includes("portal"))
    .map(one => one.get_frame_rect()).map(at => [at.x, at.y, at.width, at.height])"""


class GnomeShell:
    """Shows the test card on its first monitor."""

    def __init__(self, monitors=((800, 600),)):
        self.size = monitors[0]
        self.servers = servers = Servers()
        self.name = str(servers.folder / "wayland-0")
        servers.start_bus()
        address = servers.env["DBUS_SESSION_BUS_ADDRESS"]
        self.env = {"WAYLAND_DISPLAY": self.name, "DBUS_SESSION_BUS_ADDRESS": address}
        servers.env |= {"DBUS_SYSTEM_BUS_ADDRESS": address, "XDG_CURRENT_DESKTOP": "GNOME"}
        servers.env |= {"XDG_SESSION_TYPE": "wayland", "GSK_RENDERER": "cairo"}
        servers.env |= {"GSETTINGS_BACKEND": "memory", "GTK_A11Y": "none"}
        # The shell has a lock screen only beside a display manager.
        self.bus = Service(address, "org.gnome.DisplayManager", Get=lambda *_: ("v", ("s", "48.0")))
        servers.start_pipewire()
        self.process = servers.start(
            *("gnome-shell", "--headless", "--wayland", "--no-x11", "--unsafe-mode"),
            *("--virtual-monitor={}x{}".format(*one) for one in monitors),
            ready=self._is_up,
        )
        self.evaluate("Main.welcomeDialog?.close(); Main.overview.hide()")
        self.evaluate("Main.messageTray.bannerBlocked = true")
        for program, name in (
            ("xdg-permission-store", "org.freedesktop.impl.portal.PermissionStore"),
            ("xdg-desktop-portal-gnome", "org.freedesktop.impl.portal.desktop.gnome"),
            ("xdg-desktop-portal", _PORTAL),
        ):
            servers.start(
                f"/usr/libexec/{program}",
                ready=lambda name=name: self.bus.has_owner(name),
                WAYLAND_DISPLAY=self.name,
            )
        until(lambda: not self.evaluate("Main.overview.visible"))
        self.painter = self.painter_on("Meta-0", self.size)
        self.show = self.painter.show

    def _is_up(self):
        with contextlib.suppress(DBusErrorResponse):
            return not self.evaluate("Main.layoutManager._startingUp")
        return False

    def painter_on(self, monitor, size):
        painter = WaylandPainter(self.name, size, monitor)
        for _ in paced(range(8), 12):  # A new window is zoomed in.
            painter.draw_card()
        return painter

    def evaluate(self, script):
        shell = "org.gnome.Shell", "/org/gnome/Shell", "org.gnome.Shell"
        is_done, result = self.bus.call(*shell, "Eval", "s", script)
        assert is_done, result
        return json.loads(result or "null")

    def dialog(self):
        return next(iter(self.evaluate(_DIALOG)), None)

    def click(self, x, y):
        for _, states in zip(paced(range(2), 6), ([], [1, 0]), strict=True):
            self.evaluate(_CLICK % (x, y, states))

    def agree(self, picks=()):
        """`picks` are places in the dialog, as shares of its size."""
        until(lambda: (self.dialog() or [0] * 4)[2], 60)
        for _ in paced(range(2), 1):  # It is zoomed in too.
            x, y, width, height = self.dialog()
        for across, down in picks:
            self.click(x + across * width, y + down * height)
        self.click(x + width - 45, y + 23)
        until(lambda: not self.dialog())
        self.evaluate(_CLICK % (self.size[0] - 1, self.size[1] // 2, []))

    def lock(self):
        """With no real seat, the shell leaves out the second step."""
        self.evaluate("Main.screenShield.lock(true)")
        self.evaluate("global.backend.get_remote_access_controller().inhibit_remote_access()")

    def unlock(self):
        self.evaluate("global.backend.get_remote_access_controller().uninhibit_remote_access()")
        self.evaluate("Main.screenShield.deactivate(false)")

    def stop_sharing(self):
        self.evaluate("Main.panel.statusArea.screenSharing._stopSharing()")

    def put_square(self, x, y, side, colour):
        """Shows a square at a logical place, above all windows."""
        place = f"x: {x}, y: {y}, width: {side}, height: {side}"
        square = f"new imports.gi.St.Widget({{{place}, style: 'background-color: rgb{colour}'}})"
        self.evaluate(f"Main.uiGroup.add_child({square})")

    def arrange(self, places, scale=1.0):
        """`places` leads from each monitor's name to its corner."""
        config = *_DISPLAY_CONFIG, _DISPLAY_CONFIG[0]
        serial, monitors, *_ = self.bus.call(*config, "GetCurrentState")
        modes = {about[0]: modes[0][0] for about, modes, _ in monitors}
        layout = [
            (x, y, scale, 0, name == "Meta-0", [(name, modes[name], {})])
            for name, (x, y) in places.items()
        ]
        self.bus.call(
            *config, "ApplyMonitorsConfig", "uua(iiduba(ssa{sv}))a{sv}", serial, 1, layout, {}
        )

    def close(self):
        self.painter.close()
        self.bus.close()
        self.servers.close()
