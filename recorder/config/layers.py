"""Settings in layers: the config file, then the environment, then what the caller gave."""

import os
import re
from collections.abc import Iterable, Mapping
from datetime import datetime, time, timedelta
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from recorder.config import moments, parsers, paths
from recorder.config.option import Group, Option, Taker, check_keys, parsed, shown
from recorder.config.options import (
    CLIP_OPTIONS,
    DAEMON_OPTIONS,
    FILE_OPTIONS,
    MASKS,
    OPTIONS,
    START_OPTIONS,
    TARGETS,
    taken_by,
)
from recorder.errors import UsageError

MAX_CONFIG_BYTES = 1 << 20
_GIVEN = "given"
# What a caller may tell the daemon about its desktop. None of them makes a library load code.
SESSION_VARIABLES = (
    "DISPLAY",
    "XAUTHORITY",
    "WAYLAND_DISPLAY",
    "XDG_RUNTIME_DIR",
    "XDG_SESSION_TYPE",
    "XDG_CURRENT_DESKTOP",
    "DBUS_SESSION_BUS_ADDRESS",
    "PULSE_SERVER",
    "PULSE_COOKIE",
)


class _Setting(NamedTuple):
    value: Any
    origin: str


def session(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    found = {name: environment[name] for name in SESSION_VARIABLES if environment.get(name)}
    if "XAUTHORITY" in found:
        found["XAUTHORITY"] = paths.absolute(found["XAUTHORITY"])
    return found


def bus_address(environment: Mapping[str, str] = os.environ) -> str:
    usual = f"unix:path={environment.get('XDG_RUNTIME_DIR', '')}/bus"
    return environment.get("DBUS_SESSION_BUS_ADDRESS") or usual


def is_under_test() -> bool:
    """Returns whether a test runs us. It must not pop anything up on somebody's desktop."""
    return any(os.environ.get(name) for name in ("PYTEST_CURRENT_TEST", "CI"))


def plain(value: object) -> Any:
    """Returns `value` in a form that JSON can carry."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, datetime):
        return value.astimezone().isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Fraction | time):  # TOML reads a bare 01:30:00 as a time of day.
        return str(value)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def seconds(key: str, value: object) -> float | None:
    """Parses an optional duration that a caller gave as a number, text or a timedelta."""
    return None if value is None else float(parsed(key, plain(value), parsers.duration))


def _that_are_set(given: Mapping[str, object]) -> dict[str, Any]:
    return {key: plain(value) for key, value in given.items() if value is not None}


class _Config(NamedTuple):
    options: dict[str, Any]
    recordings: dict[str, dict[str, Any]]  # each may also have an `output`
    daemon: dict[str, Any]


def _table(value: object, origin: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"{origin}expected a table")
    return {key: plain(item) for key, item in value.items()}


def _checked(table: dict[str, Any], known: Mapping[str, Option], origin: str) -> dict[str, Any]:
    check_keys(table, known, origin)
    for key, value in table.items():
        known[key].read(key, value, origin)
    return table


def _recording(name: str, table: object, origin: str) -> dict[str, Any]:
    parsed("name", name, parsers.recording_name, origin)
    known = START_OPTIONS | {"output": Option(Group.WHERE, Taker.NONE, parsers.text, "OUT", "")}
    return _checked(_table(table, origin), known, origin)


def read_config(path: Path) -> _Config:
    import tomllib

    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise ValueError("it is larger than 1 MiB")
        table = tomllib.loads(content.decode("utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        table = {}
    except UnicodeDecodeError:
        raise UsageError(f"{path}: it is not UTF-8; save it as UTF-8") from None
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{path}: {error}") from None
    check_keys(table, [*OPTIONS, "recordings", "daemon"], f"{path}: ")
    recordings = _table(table.pop("recordings", {}), f"{path}: recordings: ")
    daemon = _table(table.pop("daemon", {}), f"{path}: daemon: ")
    return _Config(
        _checked(_table(table, ""), OPTIONS, f"{path}: "),
        {
            name: _recording(name, one, f"{path}: [recordings.{name}] ")
            for name, one in recordings.items()
        },
        _checked(daemon, DAEMON_OPTIONS, f"{path}: [daemon] "),
    )


def variable_of(key: str) -> str:
    return f"RECORDER_{key.upper()}"


def _from_environment(known: Mapping[str, Option]) -> dict[str, _Setting]:
    layer = {}
    for key, option in known.items():
        text = os.environ.get(variable := variable_of(key))
        # Empty counts as not set, but never so that more of the screen is recorded.
        if text is None or not (text.strip() or (option.metavar and key in (*TARGETS, *MASKS))):
            continue
        value: object = text
        if text.strip().lower() in ("false", "off"):
            value = False
        elif option.repeats:
            value = re.split("[;,]" if key == "audio" else ";", text.strip().rstrip(";"))
        option.read(key, value, f"{variable}: ")
        layer[key] = _Setting(value, variable)
    return layer


def _listed(value: object) -> list[object]:
    if value is False:
        return []
    return value if isinstance(value, list) else [value]


def in_force(
    given: Mapping[str, object], known: Mapping[str, Option] = OPTIONS, recording: object = None
) -> dict[str, _Setting]:
    """Returns each option that some layer sets, with its origin. None in `given` sets nothing.

    If the config file has a table for the `recording`, that is a layer too.
    """
    config = read_config(path := paths.config_file())
    stored = config.options if known is OPTIONS else config.daemon
    own = {} if recording is None else config.recordings.get(str(recording), {})
    stack = [
        {key: _Setting(value, str(path)) for key, value in stored.items()},
        _from_environment(known),
        {key: _Setting(value, str(path)) for key, value in own.items()},
        {key: _Setting(value, _GIVEN) for key, value in _that_are_set(given).items()},
    ]
    found: dict[str, _Setting] = {}
    for layer in stack:
        # A region on the command line replaces a monitor in the config, and the like.
        if any(layer[key].value is not False for key in TARGETS if key in layer):
            found = {key: setting for key, setting in found.items() if key not in TARGETS}
        weaker = {key: _listed(found[key].value) for key in MASKS if key in found}
        found |= layer
        for key, masks in weaker.items():  # A mask in a stronger layer never lifts the others.
            if key in layer and layer[key].value is not False:
                added = [mask for mask in _listed(layer[key].value) if mask not in masks]
                found[key] = layer[key]._replace(value=masks + added)
    return found


def merged(
    given: Mapping[str, object], keys: Iterable[str] = OPTIONS, recording: object = None
) -> dict[str, Any]:
    """Returns the values of those `keys` that are set, ready for `Options.parse` or a request."""
    keys = list(keys)
    check_keys(given, keys)
    found = in_force(given, OPTIONS, recording)
    values = {key: setting.value for key, setting in found.items()}
    if given.get("mask") is False and not given.get("desktop_mask"):
        values.pop("desktop_mask", None)
    elif values.get("window") and values.get("mask"):
        values |= _masks_beside_window(found, given, recording)
    if isinstance(folder := values.get("text_model"), str):  # The daemon is in another folder.
        values["text_model"] = paths.absolute(folder)
    return {key: value for key, value in values.items() if key in keys}


def asked_for(given: Mapping[str, object], recording: str | None = None) -> set[str]:
    """Returns the keys that were set for this very recording, not for recordings in general."""
    table = read_config(paths.config_file()).recordings.get(recording or "", {})
    return {key for key, value in (*table.items(), *given.items()) if value is not None}


def _masks_beside_window(
    found: dict[str, _Setting], given: Mapping[str, object], recording: object
) -> dict[str, list[object]]:
    """Splits the masks into the desktop's, which are stored, and those set with the window."""
    stored = in_force({}, OPTIONS, recording).get("mask")
    if not stored or not (on_desktop := _listed(stored.value)):
        return {}
    own = _listed(plain(given.get("mask") or False))
    if found["window"].origin != _GIVEN:  # Stored together, a mask may be meant either way.
        own = _listed(found["mask"].value)
    others = _listed(found["desktop_mask"].value) if "desktop_mask" in found else []
    return {"mask": own, "desktop_mask": others + [one for one in on_desktop if one not in others]}


def for_own_frames(given: Mapping[str, object]) -> dict[str, Any]:
    check_keys(given, taken_by(Taker.HOSTED))
    return merged({}, taken_by(Taker.STORED)) | _that_are_set(given)


def for_clip(given: Mapping[str, object]) -> dict[str, Any]:
    """Returns a clip's options. Of the stored settings, only those about the file apply."""
    check_keys(given, CLIP_OPTIONS)
    stored = merged({"text_model": given.get("text_model")}, [*FILE_OPTIONS, "text_model"])
    return stored | {key: one for key, one in _that_are_set(given).items() if key != "text_model"}


def with_variables(options: Mapping[str, object]) -> dict[str, Any]:
    """Replaces each `env:NAME` in a text to look for. Only the caller's own process does this."""

    def replaced(key: str, value: object) -> object:
        if isinstance(value, list | tuple):
            return [replaced(key, item) for item in value]
        if key in ("redact", "query"):
            return parsed(key, value, parsers.with_variable)
        is_moment = key in ("start", "end", "at") and isinstance(value, str)
        return (
            parsed(key, value, lambda _: moments.with_variable(str(value))) if is_moment else value
        )

    return {key: replaced(key, value) for key, value in options.items()}


def sought(text: object) -> str:
    """Parses a text that this process is to look for."""
    return str(parsed("TEXT", text, lambda one: parsers.sought_text(parsers.with_variable(one))))


def for_daemon(given: Mapping[str, object]) -> dict[str, Any]:
    found = {key: one.value for key, one in in_force(given, DAEMON_OPTIONS).items()}
    folders = (key for key in ("key_file", "output_folder") if found.get(key))
    return found | {key: paths.absolute(parsed(key, found[key], parsers.text)) for key in folders}


def login_outputs() -> dict[str, str | None]:
    """Returns each login recording's OUT. A daemon has no folder, so it is relative to home."""
    outputs: dict[str, str | None] = {}
    for name, table in read_config(paths.config_file()).recordings.items():
        output = table.get("output")
        outputs[name] = os.path.join(Path.home(), os.path.expanduser(output)) if output else None
    return outputs


def report() -> dict[str, Any]:
    """Returns what `recorder config` shows."""

    def described(known: Mapping[str, Option]) -> dict[str, object]:
        found = {key: _Setting(option.default, "default") for key, option in known.items()}
        found |= in_force({}, known)
        return {
            key: {"value": shown(key, one.value), "origin": one.origin}
            for key, one in found.items()
        }

    return {
        "file": str(paths.config_file()),
        "settings": described(OPTIONS),
        "daemon": described(DAEMON_OPTIONS),
        "recordings": {
            name: {key: shown(key, value) for key, value in table.items()}
            for name, table in read_config(paths.config_file()).recordings.items()
        },
    }
