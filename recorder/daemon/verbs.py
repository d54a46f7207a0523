"""The table of the daemon's verbs, and the checks of their parameters."""

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from recorder.config import layers, parsers
from recorder.config.options import check_keys, parsed
from recorder.errors import DeadlineError, UsageError

Handler = TypeVar("Handler", bound=Callable[[Any, "Request"], object])


def _session(value: object) -> dict[str, str]:
    if not isinstance(value, dict):
        raise ValueError("expected an object")
    check_keys(value, layers.SESSION_VARIABLES, "session: ")
    return {name: parsers.text(text) for name, text in value.items() if text not in ("", None)}


def _number(value: object) -> float:
    if type(value) not in (int, float) or not isinstance(value, int | float):
        raise ValueError("expected a number")
    if not 0 <= value < math.inf:
        raise ValueError("expected a finite number, not below zero")
    return value


_PARSERS: dict[str, Callable[[object], Any]] = {
    "name": parsers.recording_name,
    "label": parsers.label,
    "data": parsers.data,
    "last": parsers.duration,
    "overwrite": parsers.switch,
    "output": parsers.text,
    "session": _session,
    "discard": parsers.switch,
    "toggle": parsers.switch,
    "after": _number,
    "source": parsers.text,
    "download": parsers.switch,
    "token": parsers.text,
    "offset": _number,
    "max_still": parsers.duration,
}


def check_deadline(deadline: object) -> None:
    if deadline is not None and time.time() > parsed("deadline", deadline, _number):
        raise DeadlineError("the request's deadline had passed, so it was not begun")


class Request(NamedTuple):
    """A request's parameters, checked."""

    remote: bool = False
    options: Mapping[str, object] = {}  # as the client gave them
    name: str | None = None
    output: str | None = None
    session: dict[str, str] | None = None
    label: str | None = None
    data: object = None
    last: float | None = None
    overwrite: bool = False
    discard: bool = False
    toggle: bool = False
    after: float | None = None
    source: str | None = None
    download: bool = False
    token: str | None = None
    offset: float = 0
    max_still: float | None = None
    client_gone: threading.Event | None = None  # None if the client waits for no reply


class Verb(NamedTuple):
    handler: Callable[[Any, Request], object]
    params: tuple[str, ...]
    options: Sequence[str]

    def parse(self, given: Mapping[str, object], remote: bool = False) -> Request:
        check_keys(given, [*self.params, *self.options])
        given = {key: value for key, value in given.items() if value is not None}
        options = {key: value for key, value in given.items() if key in self.options}
        if any(map(_nested, options.values())):
            raise UsageError("an option is text, a number, true, false, or a flat list of them")
        params = {
            key: parsed(key, value, _PARSERS[key])
            for key, value in given.items()
            if key in self.params
        }
        return Request(remote, options, **params)


def _nested(value: object) -> bool:
    items = value if isinstance(value, list) else [value]
    return any(isinstance(item, list | dict) for item in items)


VERBS: dict[str, Verb] = {}


def verb(*params: str, options: Sequence[str] = ()) -> Callable[[Handler], Handler]:
    """Offers a method of the service to clients, under its own name and with these parameters."""

    def register(handler: Handler) -> Handler:
        VERBS[handler.__name__] = Verb(handler, params, options)
        return handler

    return register
