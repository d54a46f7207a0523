"""A private Xvfb that only holders of its cookie can reach."""

import os
import secrets
import socket
import struct
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from typing import Any

from recorder.config import paths
from recorder.errors import CaptureError, UsageError
from recorder.media.geometry import Size
from recorder.system.liveness import HELPER_DEADLINE, MANAGER_DEADLINE, VIRTUAL_DEADLINE

_SCHEME = b"MIT-MAGIC-COOKIE-1"
_THIS_HOST, _ANY_HOST = 256, 0xFFFF
# With no WAYLAND_DISPLAY, a toolkit still tries `wayland-0`, which is the real desktop.
_USE_X11 = {
    "XDG_SESSION_TYPE": "x11",
    "GDK_BACKEND": "x11",
    "QT_QPA_PLATFORM": "xcb",
    "SDL_VIDEODRIVER": "x11",
    "SDL_VIDEO_DRIVER": "x11",
    "CLUTTER_BACKEND": "x11",
    "MOZ_ENABLE_WAYLAND": "0",
    "ELECTRON_OZONE_PLATFORM_HINT": "x11",
}


def without_desktop() -> dict[str, str]:
    others = ("DISPLAY", "WAYLAND_DISPLAY", "WAYLAND_SOCKET", "SWAYSOCK")
    return {name: value for name, value in os.environ.items() if name not in others} | _USE_X11


def _authority(cookie: bytes, family: int, host: str = "", number: str = "") -> bytes:
    fields = (os.fsencode(host), number.encode(), _SCHEME, cookie)
    return struct.pack(">H", family) + b"".join(struct.pack(">H", len(f)) + f for f in fields)


def _launch(command: list[str], stdin: int = DEVNULL, **settings: Any) -> Popen[bytes]:
    """Starts a program in a new session, so that it outlasts a Ctrl-C until the file is closed."""
    return Popen(command, stdin=stdin, start_new_session=True, **settings)


def _end(process: Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(HELPER_DEADLINE)
    except TimeoutExpired:
        process.kill()
        process.wait()


@contextmanager
def _ended_with_us(process: Popen[bytes]) -> Iterator[None]:
    """Has a shell end `process` when our end of its pipe closes, so even if we are killed."""
    command = ["/bin/sh", "-c", 'read -r _; kill "$0"', str(process.pid)]
    with _launch(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL) as guard:
        try:
            yield
        finally:
            guard.kill()


class VirtualDisplay:
    """Runs an Xvfb, and perhaps a window manager on it, until `close` is called."""

    def __init__(self, size: Size, window_manager: list[str] | None = None) -> None:
        cookie = secrets.token_bytes(16)
        with ExitStack() as parts:
            folder = parts.enter_context(tempfile.TemporaryDirectory(dir=paths.runtime_folder()))
            authority, log = Path(folder, "Xauthority"), Path(folder, "log")
            authority.write_bytes(_authority(cookie, _ANY_HOST))
            command = ["Xvfb", "-displayfd", "1", "-screen", "0", f"{size}x24", "-nolisten", "tcp"]
            command += ["-auth", str(authority), "-terminate"]
            try:
                with log.open("wb") as errors:
                    server = _launch(command, stdout=PIPE, stderr=errors)
            except FileNotFoundError:
                raise CaptureError("--virtual needs Xvfb: sudo apt install xvfb") from None
            parts.callback(_end, server)
            assert server.stdout
            with server.stdout:
                number = server.stdout.readline().strip().decode()
            if not number:
                raise CaptureError(f"Xvfb did not start: {log.read_text(errors='replace').strip()}")
            self.name = f":{number}"

            # python-xlib takes only an entry that names the host and the display.
            entry = _authority(cookie, _THIS_HOST, socket.gethostname(), number)
            authority.write_bytes(entry + authority.read_bytes())
            self.env = without_desktop() | {"DISPLAY": self.name, "XAUTHORITY": str(authority)}
            import xcffib.xproto

            # Xvfb exits with its last client, so it is not left behind even if we are killed.
            self.authorization = _SCHEME + b":" + cookie
            connection = xcffib.connect(self.name, auth=self.authorization)
            parts.callback(connection.disconnect)
            if window_manager:
                manager = self._start_manager(window_manager, log)
                parts.callback(_end, manager)
                parts.enter_context(_ended_with_us(manager))
                _wait_until_managed(connection, manager, log)
            self.close = parts.pop_all().close

    def _start_manager(self, command: list[str], log: Path) -> Popen[bytes]:
        try:
            with log.open("wb") as output:
                return _launch(command, env=self.env, stdout=output, stderr=output)
        except OSError as error:
            raise UsageError(f"wm: cannot run {command[0]}: {error.strerror}") from None


def _wait_until_managed(connection: Any, manager: Popen[bytes], log: Path) -> None:
    """Waits for the manager. A window that came before it might never get a frame or the focus."""
    from xcffib import xproto

    core, root, window = connection.core, connection.setup.roots[0].root, connection.generate_id()
    give_up = time.monotonic() + MANAGER_DEADLINE
    core.CreateWindow(0, window, root, 0, 0, 1, 1, 0, xproto.WindowClass.InputOutput, 0, 0, [])
    while manager.poll() is None and time.monotonic() < give_up:
        selected = core.GetWindowAttributes(root).reply().all_event_masks
        if selected & xproto.EventMask.SubstructureRedirect:
            # The manager is at work once it answers a request to resize a window.
            core.ConfigureWindow(window, xproto.ConfigWindow.Width, [2])
            give_up = min(give_up, time.monotonic() + VIRTUAL_DEADLINE)
            if core.GetGeometry(window).reply().width == 2:
                break
        time.sleep(0.01)
    core.DestroyWindowChecked(window).check()
    selected = core.GetWindowAttributes(root).reply().all_event_masks
    if not selected & xproto.EventMask.SubstructureRedirect:
        said = log.read_text(errors="replace").strip()[-300:]
        raise CaptureError(f"the window manager did not start: {said or 'it says nothing'}")
