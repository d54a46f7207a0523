"""Offers methods to clients as verbs. A method's signature declares the verb's parameters."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, TypeVar

from recorder.config import layers, parsers
from recorder.config.option import Option, check_keys, parsed
from recorder.errors import DeadlineError, UsageError
from recorder.rpc.protocol import UnknownMethod

Handler = TypeVar("Handler", bound=Callable[..., object])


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


# A parameter's annotation holds its parser.
Name = Annotated[str | None, parsers.recording_name]
Label = Annotated[str | None, parsers.label]
Data = Annotated[object, parsers.data]
Duration = Annotated[float | None, parsers.duration]
Number = Annotated[float | None, _number]
Session = Annotated[dict[str, str] | None, _session]
Sought = Annotated[str | None, parsers.sought_text]
Switch = Annotated[bool, parsers.switch]
Text = Annotated[str | None, parsers.text]


class Caller(NamedTuple):
    """The client that has sent a request."""

    is_remote: bool = False
    gone: threading.Event | None = None  # None if the client waits for no reply
    downloads: bool = False  # whether it will fetch the file that it asks for
    only_watches: bool = False


class Verb(NamedTuple):
    """One thing that a client can ask for."""

    handler: Callable[..., object]
    params: Mapping[str, Callable[[object], Any]]  # each with its parser
    options: Mapping[str, Option]
    is_remote: bool  # whether a client over TCP may use it
    is_urgent: bool  # whether it is admitted however busy other clients keep the daemon
    is_for_watchers: bool

    def parse(self, given: Mapping[str, object]) -> dict[str, Any]:
        """Returns the handler's keywords. Options stay as the client gave them."""
        check_keys(given, [*self.params, *self.options])
        given = {key: value for key, value in given.items() if value is not None}
        if any(_is_nested(value) for key, value in given.items() if key in self.options):
            raise UsageError(
                "an option's value must be text, a number, true, false, or a flat list of those"
            )
        return {
            key: parsed(key, value, self.params[key]) if key in self.params else value
            for key, value in given.items()
        }


def _is_nested(value: object) -> bool:
    items = value if isinstance(value, list) else [value]
    return any(isinstance(item, list | dict) for item in items)


class Verbs(dict[str, Verb]):
    """A table of verbs, by name."""

    def add(
        self,
        options: Mapping[str, Option] = {},
        remote: bool = False,
        urgent: bool = False,
        download: bool = False,
        watch: bool = False,
    ) -> Callable[[Handler], Handler]:
        """Decorates a handler. With `download`, a client may fetch the file that it makes."""

        def register(handler: Handler) -> Handler:
            annotations = handler.__annotations__ | ({"download": Switch} if download else {})
            params = {
                name: annotation.__metadata__[0]
                for name, annotation in annotations.items()
                if hasattr(annotation, "__metadata__")
            }
            self[handler.__name__] = Verb(handler, params, options, remote, urgent, watch)
            return handler

        return register

    def find(self, method: str, deadline: object) -> Verb:
        """Returns the verb. Raises if there is none, or if the request's deadline has passed."""
        if method not in self:
            raise UnknownMethod(f"no such method; there are: {', '.join(self)}")
        if deadline is not None and time.time() > parsed("deadline", deadline, _number):
            raise DeadlineError("the request was not carried out, because its deadline had passed")
        return self[method]
