"""Real programs that show given text on an X server: Chromium, GTK, Qt and xterm."""

import html
import json
import os
import shutil
from contextlib import closing, contextmanager

import recorder
from rig.servers import Servers
from rig.user import kill_all
from rig.waiting import until

SECRET_COLOUR = "#d000d0"
# Each takes rows of (text, pixels, family, is_secret), and has a field below or above them.
_GTK = """
import gi, json, sys; gi.require_version("Gtk", "3.0")
from gi.repository import Gtk
rows, dark, size, field, colour = json.loads(sys.argv[1])
Gtk.Settings.get_default().props.gtk_application_prefer_dark_theme = dark
style = Gtk.CssProvider()
style.load_from_data(f"entry {{color: {colour}; caret-color: gray; font-size: {field}px}}".encode())
window, box, inner = Gtk.Window(title="program"), Gtk.VBox(), Gtk.FlowBox(column_spacing=50)
inner.props.max_children_per_line, inner.props.selection_mode = 1 + size[0] // 700, 0
Gtk.StyleContext.add_provider_for_screen(window.get_screen(), style, 800)
for text, pixels, family, is_secret in rows:
    paint = f'foreground="{colour}"' if is_secret else ""
    markup = f'<span font="{family} {pixels}px" {paint}>{text}</span>'
    inner.add(Gtk.Label(label=markup, use_markup=True, xalign=0, margin_left=12))
box.pack_start(entry := Gtk.Entry(margin=6), False, False, 0)
box.add(Gtk.ScrolledWindow(child=inner))
window.add(box); window.set_default_size(*size); window.show_all(); entry.grab_focus(); Gtk.main()
"""
_QT = """
import json, sys
from PyQt5.QtWidgets import *
rows, dark, size, field, colour = json.loads(sys.argv[1])
app, window, inner = QApplication([]), QWidget(windowTitle="program"), QWidget()
window.setStyleSheet("background: #2a2e32; color: #eee" if dark else "")
grid, columns = QGridLayout(inner), 1 + size[0] // 700
for number, (text, pixels, family, is_secret) in enumerate(rows):
    style = f"font: {pixels}px '{family}';" + (f"color: {colour}" if is_secret else "")
    kind = QPushButton if number % 5 == 4 and not is_secret else QLabel
    grid.addWidget(kind(text, styleSheet=style), *divmod(number, columns))
layout, area = QVBoxLayout(window), QScrollArea(widgetResizable=True)
layout.addWidget(QLineEdit(styleSheet=f"color: {colour}; font-size: {field}px"))
area.setWidget(inner); layout.addWidget(area); window.resize(*size); window.show(); app.exec()
"""


def _page(rows, dark, size, field):
    paint = "background: #202124; color: #e8eaed" if dark else "background: #fff; color: #222"
    looks = (
        "",
        "text-decoration: underline",
        "border: 1px solid gray; padding: 4px",
        "opacity: .7",
    )
    items = ""
    for number, (text, pixels, family, is_secret) in enumerate(rows):
        look = f"color: {SECRET_COLOUR}" if is_secret else looks[number % 4]
        items += f'<p><span style="font: {pixels}px {family}; {look}">{html.escape(text)}</span>'
    return (
        f'<meta charset=utf-8><title>program</title><body style="{paint}; margin: 0">'
        f'<header style="{paint}; position: sticky; top: 0; z-index: 1; padding: 8px">'
        f'<input autofocus spellcheck=false style="{paint}; color: {SECRET_COLOUR}; '
        f'caret-color: gray; width: 80%; font-size: {field}px"></header>'
        f'<main style="columns: {1 + size[0] // 700}; margin: 0 12px">{items}</main>'
    )


def _terminal(servers, rows, dark, size, field):
    """It prints the rows, and then echoes what is typed, in the secret's colour."""
    paint = "\033[38;2;208;0;208m"
    lines = (f"{paint * is_secret}{text}\033[0m\n" for text, _, _, is_secret in rows)
    (servers.folder / "rows").write_text("".join(lines) + f"$ {paint}")
    font = ["-fn", "fixed"] if field == 13 else ["-fa", "DejaVu Sans Mono", "-fs", field * 0.75]
    colours = ["-bg", "black", "-fg", "gray90"] if dark else ["-bg", "white", "-fg", "black"]
    cells = f"{int(size[0] / field / 0.65)}x{int(size[1] / field / 1.3)}+0+0"
    script = "cat rows; exec cat >/dev/null"
    return [
        "xterm",
        "-T",
        "program",
        "-cr",
        "gray",
        "-geometry",
        cells,
        *font,
        *colours,
        "-e",
        script,
    ]


def chromium(servers, url, size):
    sandbox = ["--no-sandbox"] * (os.geteuid() == 0)
    return [
        *(shutil.which("chromium"), *sandbox, "--test-type", "--no-first-run", "--disable-gpu"),
        *("--disable-background-networking", "--disable-features=Translate", "--kiosk"),
        *(f"--user-data-dir={servers.folder}/chromium", "--window-position=0,0"),
        *("--window-size={},{}".format(*size), url),
    ]


@contextmanager
def running(screen, command_for):
    """Runs a program until the block ends. It yields the window's id once that has settled."""
    with screen.painter.at_once():  # Its window has no background, so a drag would leave trails.
        screen.painter.core.UnmapWindow(screen.painter.window)
    with closing(Servers()) as servers:
        servers.start(*command_for(servers), DISPLAY=screen.name, NO_AT_BRIDGE="1")
        search = "xdotool", "search", "--onlyvisible", "--name", "^program"
        try:
            window = until(lambda: servers.run(*search, check=False, **screen.env), 60).split()[0]
            screen.run("xdotool", "windowfocus", window)
            until(lambda: recorder.wait_still(0.4, display=screen.name, cursor=False).std() > 3)
            yield window
        finally:
            kill_all(servers.pids[0])


def showing(program, screen, rows, dark=False, size=None, field=15):
    """`field` is the size of the text that is typed, and of all text in xterm."""
    size = size or screen.size

    def command_for(servers):
        if program == "xterm":
            return _terminal(servers, rows, dark, size, field)
        if program == "chromium":
            (page := servers.folder / "page.html").write_text(_page(rows, dark, size, field))
            return chromium(servers, page.as_uri(), size)
        script = {"gtk": _GTK, "qt": _QT}[program]
        arguments = json.dumps([rows, dark, size, field, SECRET_COLOUR])
        return "/usr/bin/python3", "-c", script, arguments

    return running(screen, command_for)


def record_still(screen, path, seconds=0.4):
    with recorder.record(path, display=screen.name, duration=seconds) as recording:
        recording.wait()
    return path
