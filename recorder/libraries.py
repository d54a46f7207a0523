"""For C libraries that are reached through ctypes."""

import ctypes
from collections.abc import Mapping
from typing import Any


def declare(library: ctypes.CDLL, prefix: str, signatures: Mapping[str, tuple[Any, ...]]) -> None:
    """Offer each function without `prefix`. A signature is the result's type, then the others."""
    for name, (result, *arguments) in signatures.items():
        function = library[prefix + name]
        function.restype, function.argtypes = result, arguments
        setattr(library, name, function)
