"""Stand-ins for services on a D-Bus."""

import contextlib
import queue
import threading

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
from jeepney.wrappers import unwrap_msg


class Service:
    """Each keyword is a method, which returns a signature and then the values."""

    def __init__(self, address, name, **methods):
        self.calls, self._methods = [], methods
        self._bus, self._queue = DBusRouter(open_dbus_connection(address)), queue.Queue()
        self._bus.filter(MatchRule(type="method_call"), queue=self._queue)
        threading.Thread(target=self._serve, daemon=True).start()
        self._bus.send_and_get_reply(message_bus.RequestName(name))

    def _serve(self):
        while call := self._queue.get():
            member = call.header.fields[HeaderFields.member]
            self.calls.append((member, *call.body))
            with contextlib.suppress(OSError, RouterClosed):
                if member in self._methods:
                    signature, *values = self._methods[member](*call.body)
                    self._bus.send(new_method_return(call, signature, tuple(values)))
                else:
                    self._bus.send(new_error(call, "org.freedesktop.DBus.Error.UnknownMethod"))

    def call(self, name, path, interface, method, signature=None, *body):
        call = new_method_call(DBusAddress(path, name, interface), method, signature, body)
        return unwrap_msg(self._bus.send_and_get_reply(call, timeout=30))

    def emit(self, path, interface, signal, signature, *body):
        self._bus.send(new_signal(DBusAddress(path, interface=interface), signal, signature, body))

    def has_owner(self, name):
        return self._bus.send_and_get_reply(message_bus.NameHasOwner(name)).body[0]

    def close(self):
        self._queue.put(None)
        self._bus.close()
        self._bus.conn.close()
