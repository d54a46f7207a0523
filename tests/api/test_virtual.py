"""The private display of `--virtual`."""

import sys
from pathlib import Path

import numpy as np
import pytest

from rig.user import alive, family
from rig.video import Video
from rig.waiting import until
from rig.wayland import Sway

VIRTUAL = ("record", "a.mp4", "--virtual=640x360")
RED_PAGE = "<body style='background: red'>"
# Each shows a red window until it is ended.
PROGRAMS = {
    "tk": "import tkinter; root = tkinter.Tk(); root['bg'] = 'red'; root.mainloop()",
    "gtk": "import gi; gi.require_version('Gtk', '3.0'); from gi.repository import Gtk, Gdk; "
    "window = Gtk.Window(); window.override_background_color(0, Gdk.RGBA(1, 0, 0)); "
    "window.show(); Gtk.main()",
    "qt": "from PyQt5.QtWidgets import *; app = QApplication([]); window = QWidget(); "
    "window.setStyleSheet('background: red'); window.show(); app.exec()",
    "sdl": ["ffplay", "-v", "error", "-f", "lavfi", "color=red"],
    "firefox": ["firefox-esr", "--kiosk", "red.html"],
    "chromium": [
        "chromium",
        "--no-sandbox",
        "--disable-background-networking",
        "--kiosk",
        "red.html",
    ],
}
UNTIL_RED = """
import subprocess, sys, recorder
program = subprocess.Popen(sys.argv[1:])
while (((picture := recorder.grab())[..., 0] > 200) & (picture[..., 1] < 60)).sum() < 10000:
    assert program.poll() is None
    recorder.wait_still(0.1)
recorder.Client().mark()
program.terminate()
"""


def is_red(shot):
    return ((shot.rgb[..., 0] > 200) & (shot.rgb[..., 1] < 60)).sum() > 10000


@pytest.mark.slow
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_a_program_opens_on_the_virtual_display_beside_a_wayland_desktop(user, log_in, program):
    sway = log_in(Sway())
    # With no variable, a toolkit tries this name, which is GNOME's and KDE's.
    runtime = Path(user.env["XDG_RUNTIME_DIR"])
    (runtime / "wayland-0").symlink_to(runtime / sway.env["WAYLAND_DISPLAY"])
    Path("red.html").write_text(RED_PAGE)
    command = ["/usr/bin/python3", "-c", program] if isinstance(program, str) else program
    wayland = dict.fromkeys(("XDG_SESSION_TYPE", "GDK_BACKEND", "SDL_VIDEODRIVER"), "wayland")
    script = [sys.executable, "-c", UNTIL_RED, *command]
    done = user.spawn(*VIRTUAL, "--", *script, env=wayland, stderr=None, stdout=None)
    assert done.wait(100) == 0 and any(map(is_red, Video("a.mp4").shots))


def test_python_xlib_gets_in_and_the_pointer_shows_only_once_it_is_used(user):
    script = (
        "import Xlib.display, recorder; display = Xlib.display.Display(); recorder.Client().mark();"
        "display.screen().root.warp_pointer(50, 50); display.sync()"
    )
    user.run(*VIRTUAL, "--", sys.executable, "-c", script)
    video = Video("a.mp4")
    assert np.ptp(video.shots[0].luma) < 4 and video.last.luma[35:65, 35:65].max() > 150


def test_a_window_manager_is_ready_before_the_command(user):
    user.run(*VIRTUAL, "--wm", "openbox --sm-disable", "--", "xdotool", "get_num_desktops")
    assert "cannot run absent" in user.error("record", "--virtual=64x64", "--wm=absent", status=2)
    assert "did not start" in user.error("record", "--virtual=64x64", "--wm=false")
    assert "--virtual" in user.error("record", "--wm=openbox", status=2)


def test_a_kill_leaves_no_display_and_no_window_manager(user):
    process = user.spawn("record", "a.mp4", "--virtual=320x240", "--wm=openbox")
    until(Path("a.mp4").exists)
    members = family(process.pid)
    assert {"Xvfb", "openbox"} <= {one.name() for one in members}
    process.kill()
    process.wait()
    until(lambda: not any(map(alive, members)))
