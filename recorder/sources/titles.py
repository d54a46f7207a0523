"""Finds a window by the title that a person reads on it, and by the command that it belongs to."""

import contextlib
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from recorder.config.spec import Owner
from recorder.errors import UsageError
from recorder.sources.base import NoWindow

_MAX_LISTED = 20


class Titled(Protocol):
    """A window. Its `str` names it for the user."""

    @property
    def titles(self) -> list[str]: ...


Window = TypeVar("Window", bound=Titled)


def _as_read(title: str) -> str:
    """Returns a title without what a reader cannot see or tell apart, such as direction marks."""
    visible = "".join(one for one in title if unicodedata.category(one) != "Cf")
    return " ".join(unicodedata.normalize("NFKC", visible).casefold().split())


def pick_window(
    windows: Sequence[Window], wanted: str, is_exact: bool = False, is_owned: bool = False
) -> Window:
    """Returns the one window whose title is `wanted`, or else, unless `is_exact`, contains it.

    `is_owned` says that the windows are those of the user's command.
    """
    found = [one for one in windows if wanted in one.titles]
    if not found and not is_exact and (words := _as_read(wanted)):
        found = [one for one in windows if words in map(_as_read, one.titles)]
        found = found or [one for one in windows if words in _as_read("\n".join(one.titles))]
    if len(found) == 1:
        return found[0]
    listed = ", ".join(map(str, (found or windows)[:_MAX_LISTED])) or "none"
    if found:
        raise UsageError(f"several windows match {wanted!r}; give the id of one: {listed}")
    if is_owned:
        raise NoWindow(f"the command has no window {wanted!r}; it has: {listed}")
    raise NoWindow(f"there is no window {wanted!r}; there are: {listed}")


def belongs_to(pid: int | None, owner: Owner) -> bool:
    """Returns whether the process comes from the owner, by its ancestry or its environment.

    Both are needed: a launcher may orphan its program, and a program may overwrite its environment.
    """
    with contextlib.suppress(OSError):
        while pid and pid != owner.pid:
            folder = Path("/proc", str(pid))
            with contextlib.suppress(PermissionError):
                if os.fsencode(owner.marker) in (folder / "environ").read_bytes().split(b"\0"):
                    return True
            pid = int((folder / "stat").read_bytes().rpartition(b")")[2].split()[1])
    return pid == owner.pid
