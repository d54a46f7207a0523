"""A real KWin with KDE's own portal, dialog and lock screen. It needs scripts/in-vm."""

import glob
import json
from pathlib import Path

from recorder.sources.wayland.desktop import Desktop
from recorder.sources.wayland.protocol import Interface
from recorder.sources.wayland.wire import string
from rig.bus import Service
from rig.servers import Servers, give_up_the_display
from rig.waiting import paced, until
from rig.wayland import Panel, WaylandPainter

SIZE, SECOND_SIZE = (800, 600), (640, 480)
# Where the dialog has its choices, from its corner.
FIRST, SECOND, WORKSPACE, REGION, SHARE = (190, 160), (530, 160), (190, 400), (190, 465), (598, 564)
FAKE_INPUT = Interface(
    "org_kde_kwin_fake_input",
    "authenticate pointer_motion button axis touch_down touch_motion touch_up touch_cancel "
    "touch_frame pointer_motion_absolute keyboard_key",
)
_SCRIPTING = "org.kde.KWin", "/Scripting", "org.kde.kwin.Scripting"
_SCREEN_SAVER = "org.freedesktop.ScreenSaver", "/ScreenSaver", "org.freedesktop.ScreenSaver"
_LEFT_BUTTON, ENTER = 0x110, 28
_EFFECTS = "scale fade glide squash maximize fullscreen screentransform blendchanges shakecursor"
_KWINRC = "[Plugins]\n" + "".join(f"{name}Enabled=false\n" for name in _EFFECTS.split())
# Runs in KWin, and tells us the corner of each of the portal's windows.
_REPORTER = """
function report(gone) {
    const shown = workspace.windowList().filter(one => one !== gone);
    const corners = shown.filter(one => one.resourceClass.includes("portal")).map(w => [w.x, w.y]);
    callDBus("org.example.Rig", "/", "org.example.Rig", "Report", JSON.stringify(corners));
}
workspace.windowAdded.connect(() => report());
workspace.windowRemoved.connect(report);
"""
_LOCKERRC = "[Daemon]\nAutolock=false\nLockGrace=0\n"


class Kde:
    """Shows the test card on its first monitor."""

    def __init__(self):
        give_up_the_display()
        self.size = SIZE
        self.servers = servers = Servers()
        self.name = str(servers.folder / "wayland-0")
        (config := servers.folder / ".config").mkdir()
        (config / "kwinrc").write_text(_KWINRC)
        (config / "kscreenlockerrc").write_text(_LOCKERRC)
        Path("/etc/pam.d/kde").write_text("auth sufficient pam_permit.so\n")  # only in the guest
        servers.start_bus()
        address = servers.env["DBUS_SESSION_BUS_ADDRESS"]
        self.env = {"WAYLAND_DISPLAY": self.name, "DBUS_SESSION_BUS_ADDRESS": address}
        servers.env |= {"DBUS_SYSTEM_BUS_ADDRESS": address, "XDG_CURRENT_DESKTOP": "KDE"}
        servers.env |= {"XDG_SESSION_TYPE": "wayland", "QT_QUICK_BACKEND": "software"}
        servers.env |= {"LP_NUM_THREADS": "0", "QML_DISABLE_DISK_CACHE": "1"}
        self.portal_windows = []
        self.bus = Service(address, "org.example.Rig", Report=self._note_windows)
        Path("/sys/class/drm/card0-Virtual-2/status").write_text("on")
        servers.start("/usr/lib/systemd/systemd-udevd", ready=Path("/run/udev/control").exists)
        servers.run("udevadm", "trigger", "--settle", "-s", "input", "-s", "drm")
        servers.start_pipewire()
        self.process = servers.start(
            *("kwin_wayland", "--drm", "--no-global-shortcuts", "--no-kactivities"),
            ready=lambda: self.bus.has_owner("org.kde.KWin") and Path(self.name).exists(),
            KWIN_COMPOSE="O2",
            KWIN_DRM_DEVICES="/dev/dri/card0",
            KWIN_WAYLAND_NO_PERMISSION_CHECKS="1",
        )
        servers.env |= {"WAYLAND_DISPLAY": self.name, "QT_QPA_PLATFORM": "wayland"}
        for program, name in (
            ("/usr/libexec/xdg-permission-store", "impl.portal.PermissionStore"),
            ("/usr/lib/*/libexec/xdg-desktop-portal-kde", "impl.portal.desktop.kde"),
            ("/usr/libexec/xdg-desktop-portal", "portal.Desktop"),
        ):
            is_up = lambda name=name: self.bus.has_owner(f"org.freedesktop.{name}")  # noqa: E731
            servers.start(*glob.glob(program), ready=is_up)
        (script := servers.folder / "reporter.js").write_text(_REPORTER)
        self.bus.call(*_SCRIPTING, "loadScript", "s", str(script))
        self.bus.call(*_SCRIPTING, "start")
        self._desktop = Desktop(self.name)
        self._input = self._desktop.bind(FAKE_INPUT, 4)
        self._send("authenticate", string("rig"), string("tests"))
        self.reset_monitors()
        self.painter = self.painter_on("Virtual-1", SIZE)
        self.show = self.painter.show

    def painter_on(self, monitor, size, number=0):
        painter = WaylandPainter(self.name, size, monitor, title=f"card on {monitor}")
        painter.draw_card(number)
        return painter

    def _send(self, request, *arguments):
        self._desktop.connection.send(self._input, request, *arguments)
        assert self._desktop.connection.round_trip(100)

    def move_pointer(self, x, y):
        self._send("pointer_motion_absolute", int(x * 256), int(y * 256))

    def press(self, is_down):
        self._send("button", _LEFT_BUTTON, int(is_down))

    def click(self, x, y):
        self.move_pointer(x, y)
        self.press(True)
        self.press(False)

    def type_key(self, key):
        for state in (1, 0):
            self._send("keyboard_key", key, state)

    def configure(self, monitor, *settings):
        self.servers.run("kscreen-doctor", *(f"output.{monitor}.{one}" for one in settings))

    def reset_monitors(self):
        self.configure("Virtual-1", "mode.800x600@60", "scale.1", "rotation.none", "position.0,0")
        self.configure("Virtual-2", "enable", "mode.640x480@60", "scale.1", "position.800,0")
        self.move_pointer(799, 599)  # The dialog opens where the pointer is.

    def _note_windows(self, corners):
        self.portal_windows = json.loads(corners)
        return (None,)

    def choose(self, *picks, unless):
        """Clicks on these places of the dialog, or returns False if `unless()` holds first."""
        until(lambda: self.portal_windows or unless())
        if not self.portal_windows:
            return False
        assert picks, "the dialog has come again"
        (dialog,) = self.portal_windows
        for across, down in paced(picks, 1):
            self.click(dialog[0] + across, dialog[1] + down)
        until(lambda: dialog not in self.portal_windows)
        return True

    def drag_region(self, left, top, right, bottom):
        until(lambda: [0, 0] in self.portal_windows)
        self.move_pointer(left, top)
        self.press(True)
        for share in paced((0.5, 1), 2):
            self.move_pointer(left + share * (right - left), top + share * (bottom - top))
        self.press(False)
        until(lambda: not self.portal_windows)

    def panel(self, place, colour):
        return Panel(self.name, "Virtual-1", place, colour)

    def is_locked(self):
        return self.bus.call(*_SCREEN_SAVER, "GetActive")[0]

    def lock(self):
        self.bus.call(*_SCREEN_SAVER, "Lock")
        until(self.is_locked, interval=0.3)

    def unlock(self):
        """Any password will do."""
        until(lambda: self.type_key(ENTER) or not self.is_locked(), interval=1)

    def close(self):
        self._desktop.close()
        self.painter.close()
        self.bus.close()
        self.servers.close()
