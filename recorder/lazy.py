"""Lets a package offer names whose modules are slow to import."""

import importlib
from collections.abc import Callable


def on_first_use(package: str, **homes: str) -> Callable[[str], object]:
    """A `__getattr__` for `package`. `homes` gives each name's module inside it."""

    def load(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)

    return load
