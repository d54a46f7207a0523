"""A tray icon with a menu, as the StatusNotifierItem and dbusmenu protocols have it."""

import contextlib
import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from jeepney import (
    DBusAddress,
    HeaderFields,
    MatchRule,
    MessageFlag,
    MessageType,
    message_bus,
    new_error,
    new_method_call,
    new_method_return,
    new_signal,
)
from jeepney.io.blocking import open_dbus_connection

from recorder.desktop.text import as_markup, readable
from recorder.system.wakeup import Wakeup

_WATCHER = "org.kde.StatusNotifierWatcher"
_ITEM = DBusAddress("/StatusNotifierItem", interface="org.kde.StatusNotifierItem")
_MENU = DBusAddress("/Menu", interface="com.canonical.dbusmenu")
_ROOT = 0

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    """One entry of the icon's menu."""

    id: int  # A click may come late, so an id must always mean the same action.
    label: str
    action: Callable[[], object]


class IconState(NamedTuple):
    """Everything that the tray icon shows."""

    icon: str
    tooltip: str
    menu: tuple[Entry, ...]


class Tray:
    """Shows one tray icon. It has a thread of its own, so that a slow bus holds nobody up."""

    def __init__(self, bus_address: str, state: IconState) -> None:
        self._state, self._revision, self._is_closed = state, 1, False
        self._wakeup = Wakeup()
        threading.Thread(target=self._run, args=(bus_address,), name="tray", daemon=True).start()

    def show(self, state: IconState) -> None:
        self._state, self._revision = state, self._revision + 1
        self._wakeup.set()

    def close(self) -> None:
        self._is_closed = True
        self._wakeup.set()

    def _run(self, bus_address: str) -> None:
        try:
            with contextlib.closing(self._wakeup), open_dbus_connection(bus_address) as bus:
                self._serve(bus)
        except (OSError, ValueError, RuntimeError) as error:
            log.info("there is no tray icon: %s", error)

    def _serve(self, bus: Any) -> None:
        rule = MatchRule(type="signal", sender="org.freedesktop.DBus", member="NameOwnerChanged")
        rule.add_arg_condition(0, _WATCHER)  # A panel may start after us, or restart.
        bus.send(message_bus.AddMatch(rule))
        self._register(bus)
        announced = self._revision
        while not self._is_closed:
            if announced != self._revision:
                announced = self._revision
                bus.send(new_signal(_MENU, "LayoutUpdated", "ui", (announced, _ROOT)))
                for signal in ("NewIcon", "NewToolTip"):
                    bus.send(new_signal(_ITEM, signal))
            try:
                message = bus.receive(timeout=0)
            except TimeoutError:
                self._wakeup.wait(None, [bus.sock.fileno()])
                continue
            if message.header.message_type == MessageType.method_call:
                bus.send(self._answer(message))
            elif message.header.fields.get(HeaderFields.member) == "NameOwnerChanged":
                self._register(bus)

    @staticmethod
    def _register(bus: Any) -> None:
        watcher = DBusAddress("/StatusNotifierWatcher", _WATCHER, _WATCHER)
        call = new_method_call(watcher, "RegisterStatusNotifierItem", "s", (bus.unique_name,))
        call.header.flags |= MessageFlag.no_auto_start
        bus.send(call)

    def _properties(self, path: str) -> dict[str, tuple[str, object]]:
        if path == _MENU.object_path:
            return {"Version": ("u", 3), "Status": ("s", "normal"), "TextDirection": ("s", "ltr")}
        return {
            "Category": ("s", "ApplicationStatus"),
            "Id": ("s", "recorder"),
            "Title": ("s", "recorder"),
            "Status": ("s", "Active"),
            "IconName": ("s", self._state.icon),
            "ToolTip": ("(sa(iiay)ss)", ("", [], "recorder", as_markup(self._state.tooltip))),
            "ItemIsMenu": ("b", True),
            "Menu": ("o", _MENU.object_path),
        }

    def _items(self) -> dict[int, dict[str, tuple[str, str]]]:
        # A single underscore would mark a shortcut.
        labels = {one.id: readable(one.label).replace("_", "__") for one in self._state.menu}
        return {id: {"label": ("s", label)} for id, label in labels.items()}

    def _click(self, id: int, event: str, *_: object) -> None:
        for entry in self._state.menu:
            if (entry.id, event) == (id, "clicked"):
                threading.Thread(target=entry.action, name="tray action", daemon=True).start()

    def _answer(self, call: Any) -> Any:
        fields, reply = call.header.fields, partial(new_method_return, call)
        properties, items = self._properties(fields[HeaderFields.path]), self._items()
        match fields[HeaderFields.member], *call.body:
            case "GetAll", _:
                return reply("a{sv}", (properties,))
            case "Get", _, str(name) if name in properties:
                return reply("v", (properties[name],))
            case "GetLayout", int(parent), *_:
                children: list[object] = [
                    ("(ia{sv}av)", (id, item, [])) for id, item in items.items()
                ]
                root = _ROOT, {"children-display": ("s", "submenu")}, children
                layout = (parent, items[parent], []) if parent in items else root
                return reply("u(ia{sv}av)", (self._revision, layout))
            case "GetGroupProperties", list(ids), _:
                asked = [(id, item) for id, item in items.items() if id in ids or not ids]
                return reply("a(ia{sv})", (asked,))
            case "AboutToShow", _:
                return reply("b", (False,))
            case "Event", int(id), str(event), *_:
                self._click(id, event)
                return reply()
            case "EventGroup", list(events):
                for event in events:
                    self._click(*event)
                return reply("ai", ([],))
        return new_error(call, "org.freedesktop.DBus.Error.UnknownMethod")
