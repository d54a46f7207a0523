"""The process that shows one notification, and carries out the button that is clicked."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from jeepney import (
    DBusAddress,
    DBusErrorResponse,
    HeaderFields,
    MatchRule,
    message_bus,
    new_method_call,
)
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import unwrap_msg

from recorder.config import layers
from recorder.desktop.text import as_markup, readable
from recorder.system.liveness import NOTIFICATION_DEADLINE

_NAME, _FILES = "org.freedesktop.Notifications", "org.freedesktop.FileManager1"
_SERVICE = DBusAddress("/org/freedesktop/Notifications", _NAME, _NAME)
_FILE_MANAGER = DBusAddress("/org/freedesktop/FileManager1", _FILES, _FILES)
_BUTTONS = ["default", "Open", "open", "Open", "folder", "Show in folder"]
_LONGEST_WAIT = 600
_SERVERS_CHOICE = -1  # of how long it is shown


def _call(bus: Any, address: Any, method: str, signature: str = "", *arguments: object) -> Any:
    call = new_method_call(address, method, signature, arguments)
    return unwrap_msg(bus.send_and_get_reply(call, timeout=NOTIFICATION_DEADLINE))


def _carry_out(bus: Any, action: str, file: Path) -> None:
    if action == "folder":
        with contextlib.suppress(DBusErrorResponse, TimeoutError):
            _call(bus, _FILE_MANAGER, "ShowItems", "ass", [file.as_uri()], "")
            return
        file = file.parent
    subprocess.Popen(["xdg-open", file])


def _show(bus: Any, summary: str, body: str, file: str) -> None:
    (abilities,) = _call(bus, _SERVICE, "GetCapabilities")
    buttons = _BUTTONS if file and "actions" in abilities else []
    body = as_markup(body) if "body-markup" in abilities else readable(body)
    rule = MatchRule(type="signal", interface=_NAME)
    bus.send_and_get_reply(message_bus.AddMatch(rule))
    with bus.filter(rule, bufsize=64) as signals:
        icon = "media-record" if file else "dialog-warning"
        (ours,) = _call(
            *(bus, _SERVICE, "Notify", "susssasa{sv}i"),
            *("recorder", 0, icon, readable(summary), body, buttons, {}, _SERVERS_CHOICE),
        )
        give_up = time.monotonic() + _LONGEST_WAIT
        while buttons:
            signal = bus.recv_until_filtered(signals, timeout=give_up - time.monotonic())
            member = signal.header.fields[HeaderFields.member]
            if signal.body[0] == ours and member == "ActionInvoked":
                _carry_out(bus, signal.body[1], Path(file))
            if signal.body[0] == ours and member in ("ActionInvoked", "NotificationClosed"):
                return


if __name__ == "__main__":
    with contextlib.suppress(OSError, DBusErrorResponse):  # Not every desktop has the service.
        _show(open_dbus_connection(layers.bus_address()), *sys.argv[1:])
