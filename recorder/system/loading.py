"""Loads code when it is first needed: slow modules, and C libraries through ctypes."""

import importlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctypes import CDLL


def on_first_use(package: str, **modules: str) -> Callable[[str], object]:
    """Returns a `__getattr__` for `package`. `modules` says where in it each name is defined."""

    def load(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{modules[name]}"), name)

    return load


def declare(library: "CDLL", prefix: str, signatures: Mapping[str, tuple[Any, ...]]) -> None:
    """Offers each function without `prefix`. A signature is the result's type, then the others."""
    for name, (result, *arguments) in signatures.items():
        function = library[prefix + name]
        function.restype, function.argtypes = result, arguments
        setattr(library, name, function)
