"""Settings in layers: the config file, then the environment, then what the caller gave."""

import os
from collections.abc import Iterable, Mapping
from datetime import time, timedelta
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from recorder import paths
from recorder.errors import UsageError
from recorder.options import OPTIONS, TARGETS, check_keys

MAX_CONFIG_BYTES = 1 << 20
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


class Setting(NamedTuple):
    value: Any
    origin: str


def session(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    found = {name: environment[name] for name in SESSION_VARIABLES if environment.get(name)}
    if "XAUTHORITY" in found:
        found["XAUTHORITY"] = paths.absolute(found["XAUTHORITY"])
    return found


def plain(value: object) -> Any:
    """`value` as JSON can carry it."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Fraction | time):  # TOML reads a bare 01:30:00 as a time of day
        return str(value)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def _checked(table: Mapping[str, object], origin: str) -> dict[str, Any]:
    check_keys(table, OPTIONS, origin)
    for key, value in table.items():
        OPTIONS[key].read(key, value, origin)
    return dict(table)


def read_config(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise ValueError("it is larger than 1 MiB")
        table = tomllib.loads(content.decode("utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except UnicodeDecodeError:
        raise UsageError(f"{path}: it is not UTF-8; save it as UTF-8") from None
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{path}: {error}") from None
    return _checked({key: plain(value) for key, value in table.items()}, f"{path}: ")


def in_force(given: Mapping[str, object]) -> dict[str, Setting]:
    """Each option that some layer sets. None in `given` sets nothing."""
    path = paths.config_file()
    layers = [
        {key: Setting(value, str(path)) for key, value in read_config(path).items()},
        {key: Setting(plain(value), "given") for key, value in given.items() if value is not None},
    ]
    merged: dict[str, Setting] = {}
    for layer in layers:
        # A region on the command line replaces a monitor in the config, and the like.
        if any(layer[key].value is not False for key in TARGETS if key in layer):
            merged = {key: setting for key, setting in merged.items() if key not in TARGETS}
        merged |= layer
    return merged


def resolve(given: Mapping[str, object], keys: Iterable[str] = OPTIONS) -> dict[str, Any]:
    """The values of those `keys` that are set, ready for `Options.parse` or for a request."""
    keys = list(keys)
    check_keys(given, keys)
    return {key: found.value for key, found in in_force(given).items() if key in keys}


def report() -> dict[str, Any]:
    """What `recorder config` shows."""
    found = {key: Setting(option.default, "default") for key, option in OPTIONS.items()}
    found |= in_force({})
    return {
        "file": str(paths.config_file()),
        "settings": {key: setting._asdict() for key, setting in found.items()},
    }
