"""Users' text in the forms that desktops take."""

import html
import os


def readable(text: str) -> str:
    """Returns valid Unicode, which D-Bus and JSON need, and which a file's name need not be."""
    return os.fsencode(text).decode(errors="replace")


def as_markup(text: str) -> str:
    return html.escape(readable(text), quote=False)
