"""Checks the parameters of a request that are not options."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from recorder.config import layers, parsers, paths
from recorder.config.options import check_keys, parsed
from recorder.errors import DeadlineError, UsageError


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
    "last": parsers.duration,
    "overwrite": parsers.switch,
    "output": lambda value: paths.absolute(parsers.text(value)),
    "session": _session,
    "discard": parsers.switch,
    "after": _number,
}


def check_deadline(deadline: object) -> None:
    if deadline is not None and time.time() > parsed("deadline", deadline, _number):
        raise DeadlineError("the request's deadline had passed, so it was not begun")


def checked(
    params: Mapping[str, object], names: Iterable[str], option_keys: Iterable[str] | None
) -> dict[str, Any]:
    """The parameters in `names`, parsed; and, with `option_keys`, the rest as `options`."""
    names = list(names)
    check_keys(params, [*names, *(option_keys or ())])
    found = {
        key: parsed(key, params[key], _PARSERS[key]) for key in names if params.get(key) is not None
    }
    if option_keys is not None:
        given = {key: value for key, value in params.items() if key not in names}
        if any(_nested(value) for value in given.values()):
            raise UsageError("an option is text, a number, true, false, or a flat list of them")
        found["options"] = layers.resolve(given, option_keys, found.get("name"))
    return found


def _nested(value: object) -> bool:
    items = value if isinstance(value, list) else [value]
    return any(isinstance(item, list | dict) for item in items)
