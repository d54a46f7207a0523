"""A real mutter, PipeWire and portal. Only the consent dialog is ours."""

import contextlib
import queue
import threading
from types import SimpleNamespace

from jeepney import (
    DBusAddress,
    HeaderFields,
    MatchRule,
    message_bus,
    new_error,
    new_method_call,
    new_method_return,
    new_signal,
)
from jeepney.io.threading import DBusRouter, RouterClosed, open_dbus_connection

from rig.servers import Servers
from rig.waiting import paced
from rig.wayland import WaylandPainter

_NAME, _IMPL = "org.freedesktop.impl.portal.desktop.test", "org.freedesktop.impl.portal"
_MUTTER = "org.gnome.Mutter.ScreenCast"
_PROPERTIES = {
    "version": ("u", 4),
    "AvailableSourceTypes": ("u", 3),
    "AvailableCursorModes": ("u", 7),
}


class Dialog:
    """The portal's back end. `answer` is the user's: 0 agrees, 1 refuses, 2 is a failure."""

    def __init__(self, bus):
        self.answer, self.monitors = 0, ["Meta-0"]
        self.answered = threading.Event()
        self.answered.set()
        self.times_asked = 0
        self.tells_places = True
        self.sessions = {}
        self._bus, self._calls, self._answering = bus, queue.Queue(), []
        bus.filter(MatchRule(type="method_call"), queue=self._calls)
        threading.Thread(target=self._serve, daemon=True).start()
        bus.send_and_get_reply(message_bus.RequestName(_NAME))

    def _serve(self):
        while call := self._calls.get():
            (thread := threading.Thread(target=self._answer, args=(call,), daemon=True)).start()
            self._answering.append(thread)

    def _answer(self, call):
        fields = call.header.fields
        method = getattr(self, fields[HeaderFields.member], None)
        with contextlib.suppress(OSError, KeyError, RouterClosed):  # the test is over
            if method:
                self._bus.send(
                    new_method_return(call, *method(fields[HeaderFields.path], *call.body))
                )
            else:
                self._bus.send(new_error(call, "org.freedesktop.DBus.Error.UnknownMethod"))

    def mutter(self, path, interface, method, signature=None, *body):
        name = ".".join(interface.split(".")[:4]) if "Mutter" in interface else _MUTTER
        call = new_method_call(DBusAddress(path, name, interface), method, signature, body)
        return self._bus.send_and_get_reply(call).body

    def GetAll(self, _, interface):
        return "a{sv}", (_PROPERTIES if "ScreenCast" in interface else {},)

    def CreateSession(self, _, request, session, app, options):
        self.sessions[session] = SimpleNamespace(cast=None)
        return "ua{sv}", (0, {})

    def SelectSources(self, _, request, session, app, options):
        self.sessions[session].options = {name: value for name, (_, value) in options.items()}
        return "ua{sv}", (0, {})

    def Start(self, _, request, handle, app, parent, options):
        session = self.sessions[handle]
        if "restore_data" not in session.options:
            self.times_asked += 1
            self.answered.wait()
            if self.answer:
                return "ua{sv}", (self.answer, {})
        (session.cast,) = self.mutter(
            "/org/gnome/Mutter/ScreenCast", _MUTTER, "CreateSession", "a{sv}", {}
        )
        how = {"cursor-mode": ("u", {1: 0, 2: 1, 4: 2}[session.options.get("cursor_mode", 1)])}
        records = [("RecordMonitor", "sa{sv}", monitor, how) for monitor in self.monitors]
        if session.options["types"] == 2:  # the window that has the focus
            records = [("RecordWindow", "a{sv}", how)]
        paths = [self.mutter(session.cast, f"{_MUTTER}.Session", *one)[0] for one in records]
        added = MatchRule(type="signal", member="PipeWireStreamAdded")
        self._bus.send_and_get_reply(message_bus.AddMatch(added))
        with self._bus.filter(added, bufsize=64) as signals:
            self.mutter(session.cast, f"{_MUTTER}.Session", "Start")
            nodes = {}
            while not nodes.keys() >= set(paths):
                signal = signals.get(timeout=20)
                nodes[signal.header.fields[HeaderFields.path]] = signal.body[0]
        get = "org.freedesktop.DBus.Properties", "Get", "ss", f"{_MUTTER}.Stream", "Parameters"
        streams = [(nodes[path], self.mutter(path, *get)[0][1]) for path in paths]
        for _, about in streams * (not self.tells_places):
            del about["position"]
        results = {"streams": ("a(ua{sv})", streams), "persist_mode": ("u", 2)}
        return "ua{sv}", (0, results | {"restore_data": ("(suv)", ("test", 1, ("s", "the same")))})

    def Close(self, path):
        session = self.sessions.pop(path, None)
        if session and session.cast:
            self.mutter(session.cast, f"{_MUTTER}.Session", "Stop")
        return None, ()

    def end_sharing(self, stops_stream=True):
        for path in list(self.sessions):
            self._bus.send(new_signal(DBusAddress(path, interface=f"{_IMPL}.Session"), "Closed"))
            if stops_stream:
                self.Close(path)

    def close(self):
        self._calls.put(None)
        self.answered.set()
        for thread in self._answering:  # jeepney's router must not close in the midst of a call.
            thread.join(2)


class Gnome:
    """Shows the test card on its first monitor."""

    def __init__(self, size=(640, 360), draw=True, more_monitors=(), portal=True):
        self.size = size
        self.servers = servers = Servers()
        self.name = str(servers.folder / "wayland-0")
        servers.start_bus()
        address = servers.env["DBUS_SESSION_BUS_ADDRESS"]
        self.env = {"WAYLAND_DISPLAY": self.name, "DBUS_SESSION_BUS_ADDRESS": address}
        self._bus = DBusRouter(open_dbus_connection(address))
        servers.start_pipewire()
        monitors = ["--virtual-monitor={}x{}".format(*one) for one in (size, *more_monitors)]
        self.process = servers.start(
            *("mutter", "--headless", "--wayland", "--no-x11", "--sm-disable", *monitors),
            ready=lambda: self._runs(_MUTTER) and (servers.folder / "wayland-0").exists(),
            GSETTINGS_BACKEND="memory",
        )
        self.dialog = Dialog(self._bus)
        if portal:
            self._start_portal()
        self.painter = WaylandPainter(self.name, size, "Meta-0")
        self.show = self.painter.show
        self._remote = None
        if draw:
            for _ in paced(range(6), 12):  # mutter zooms a new window in, and tells nobody when
                self.painter.draw_card()

    def _runs(self, name):
        return self._bus.send_and_get_reply(message_bus.NameHasOwner(name)).body[0]

    def _start_portal(self):
        servers = self.servers
        (servers.folder / "test.portal").write_text(
            f"[portal]\nDBusName={_NAME}\nInterfaces={_IMPL}.ScreenCast;\nUseIn=test\n"
        )
        servers.start(
            "/usr/libexec/xdg-permission-store",
            ready=lambda: self._runs(f"{_IMPL}.PermissionStore"),
        )
        servers.start(
            "/usr/libexec/xdg-desktop-portal",
            ready=lambda: self._runs("org.freedesktop.portal.Desktop"),
            XDG_DESKTOP_PORTAL_DIR=str(servers.folder),
            XDG_CURRENT_DESKTOP="test",
            GSETTINGS_BACKEND="memory",
        )

    def move_pointer(self, x, y):
        remote = "org.gnome.Mutter.RemoteDesktop"
        if not self._remote:
            (self._remote,) = self.dialog.mutter(
                "/org/gnome/Mutter/RemoteDesktop", remote, "CreateSession"
            )
            self.dialog.mutter(self._remote, f"{remote}.Session", "Start")
        for step in ((-1e4, -1e4), (x, y)):
            self.dialog.mutter(
                self._remote, f"{remote}.Session", "NotifyPointerMotionRelative", "dd", *step
            )

    def exit(self):
        self.process.terminate()
        self.process.wait()

    def close(self):
        self.dialog.close()
        self.painter.close()
        self._bus.close()
        self._bus.conn.close()
        self.servers.close()
