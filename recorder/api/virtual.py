"""A private Xvfb that only holders of its cookie can reach."""

import os
import secrets
import struct
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from recorder.config import paths
from recorder.errors import CaptureError
from recorder.media.geometry import Size

_SCHEME = b"MIT-MAGIC-COOKIE-1"
_ANY_HOST = 0xFFFF
# With these set, toolkits would open their windows on the real desktop.
_OTHER_DESKTOP = ("DISPLAY", "WAYLAND_DISPLAY", "GDK_BACKEND", "QT_QPA_PLATFORM")


def without_desktop() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _OTHER_DESKTOP}


def _authority(cookie: bytes) -> bytes:
    # With no address and no number, the entry fits any display.
    fields = (b"", b"", _SCHEME, cookie)
    return struct.pack(">H", _ANY_HOST) + b"".join(struct.pack(">H", len(f)) + f for f in fields)


def _end(server: "subprocess.Popen[bytes]") -> None:
    server.terminate()
    try:
        server.wait(5)
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()


class VirtualDisplay:
    def __init__(self, size: Size) -> None:
        cookie = secrets.token_bytes(16)
        with ExitStack() as parts:
            folder = parts.enter_context(tempfile.TemporaryDirectory(dir=paths.runtime_folder()))
            authority, log = Path(folder, "Xauthority"), Path(folder, "log")
            authority.write_bytes(_authority(cookie))
            command = ["Xvfb", "-displayfd", "1", "-screen", "0", f"{size}x24", "-nolisten", "tcp"]
            try:
                with log.open("wb") as errors:
                    server = subprocess.Popen(
                        [*command, "-auth", authority, "-terminate"],
                        stdin=subprocess.DEVNULL,
                        stdout=subprocess.PIPE,
                        stderr=errors,
                        # It must outlast a Ctrl-C until the file is closed.
                        start_new_session=True,
                    )
            except FileNotFoundError:
                raise CaptureError("--virtual needs Xvfb: sudo apt install xvfb") from None
            parts.callback(_end, server)
            assert server.stdout
            with server.stdout:
                number = server.stdout.readline().strip().decode()
            if not number:
                raise CaptureError(f"Xvfb did not start: {log.read_text(errors='replace').strip()}")
            self.name = f":{number}"

            import xcffib.xproto

            # It exits with its last client, so it is not left behind even if we are killed.
            parts.callback(xcffib.connect(self.name, auth=_SCHEME + b":" + cookie).disconnect)
            self.close = parts.pop_all().close
        reach = {"DISPLAY": self.name, "XAUTHORITY": str(authority), "XDG_SESSION_TYPE": "x11"}
        self.env = without_desktop() | reach
