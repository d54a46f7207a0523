"""How an option is declared and read. The options themselves are in options.py."""

import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import field, fields
from enum import Flag, StrEnum, auto
from typing import Any, NamedTuple

from recorder.config import parsers
from recorder.errors import UsageError

MAX_REPEATS = 64
_SOUGHT = ("redact", "query", "TEXT")
_DECLARED: set[str] = set()


class Group(StrEnum):
    """The headings of a command's help, in their order."""

    WHAT = "What to record"
    WHEN = "When"
    WHERE = "Where to"
    QUALITY = "Quality"
    TCP = "Over TCP"
    OTHER = "Other options"


class Taker(Flag):
    """Who takes an option, besides `record`, which takes them all."""

    NONE = 0
    START = auto()
    SCREENSHOT = auto()
    LOOK = auto()  # `grab`, the waits and `frames`
    DISPLAY = auto()  # `sources` and `doctor`
    HOSTED = auto()  # `FrameRecorder` and `GLRecorder`
    STORED = auto()  # Those two also read it from the config, which is mostly about the screen.
    FILES = auto()  # Clips, pages and downloads take it from the config too.
    REMOTE = auto()  # A client over TCP may give it.


class Option(NamedTuple):
    """One setting, as a flag, a config key, a variable, a request parameter and a keyword."""

    group: Group
    takers: Taker
    parse: Callable[[object], Any]
    metavar: str | None  # None for a switch
    help: str
    default: Any = None  # as a user would write it
    repeats: bool = False
    keeps_duplicates: bool = False

    def read(self, key: str, value: object, origin: str = "") -> Any:
        """Parses and checks `value`. False turns any option off."""
        if value is False and self.metavar:
            value = self.default
        elif value is not None and self.repeats and not isinstance(value, list | tuple):
            value = [value]
        if value is None:
            return () if self.repeats else None
        if not self.repeats:
            return parsed(key, value, self.parse, origin)
        assert isinstance(value, list | tuple)
        if len(value) > MAX_REPEATS:
            raise UsageError(f"{origin}{key} may be given at most {MAX_REPEATS} times")
        values = tuple(parsed(key, item, self.parse, origin) for item in value)
        return values if self.keeps_duplicates else tuple(dict.fromkeys(values))


def option(*arguments: Any, **keywords: Any) -> Any:
    """Makes a field of a dataclass into an `Option` with these arguments."""
    return field(metadata={"option": Option(*arguments, **keywords)})


def switch(group: Group, takers: Taker, help: str, default: bool | None = False) -> Any:
    return option(group, takers, parsers.switch, None, help, default)


def options_in(table: type) -> dict[str, Option]:
    found = {entry.name: entry.metadata["option"] for entry in fields(table)}
    _DECLARED.update(found)
    return found


def read_all(table: Mapping[str, Option], given: Mapping[str, object]) -> dict[str, Any]:
    check_keys(given, table)
    return {key: kind.read(key, given.get(key, kind.default)) for key, kind in table.items()}


def parsed(key: str, value: object, parse: Callable[[object], Any], origin: str = "") -> Any:
    try:
        return parse(value)
    except ValueError as error:
        raise UsageError(f"{origin}{key} {reprlib.repr(shown(key, value))}: {error}") from None


def shown(key: str, value: object) -> object:
    """Returns `value` without its secrets, for a message or a report."""
    if isinstance(value, list | tuple):
        return [shown(key, item) for item in value]
    if value and (key in _SOUGHT or str(value).lstrip().lower().startswith("text:")):
        return "…"
    return parsers.without_secrets(str(value)) if value and key.endswith("stream") else value


def check_keys(given: Iterable[str], known: Iterable[str], origin: str = "") -> None:
    known = list(known)
    for key in given:
        if key not in known:
            import difflib

            nearest = difflib.get_close_matches(key[:64].lower(), known, n=1, cutoff=0)
            hint = f"; the nearest is {nearest[0]!r}" if nearest else ""
            if key in _DECLARED:
                raise UsageError(f"{origin}{key} does not apply here")
            raise UsageError(f"{origin}unknown key {reprlib.repr(key)}{hint}")
