"""Server processes with a private folder, which all end together."""

import contextlib
import fcntl
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from rig.waiting import SLOWNESS, until

NOBODY = 65534
_DROP_MASTER = 0x641F
URGENT = ("nice", "-n", "-20")  # as on a desktop, or a busy machine makes a sound server skip


def give_up_the_display():
    """Lets a compositor have the card node. llvmpipe has opened it, which made us its master."""
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            if os.readlink(link) == "/dev/dri/card0":
                fcntl.ioctl(int(link.name), _DROP_MASTER)


class Servers:
    def __init__(self, unprivileged=False):
        self.folder = Path(tempfile.mkdtemp(prefix="rig"))
        self.env = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        if not unprivileged and "MESA_SHADER_CACHE_DIR" in os.environ:
            self.env["MESA_SHADER_CACHE_DIR"] = os.environ["MESA_SHADER_CACHE_DIR"]
        self.env |= {"HOME": str(self.folder), "XDG_RUNTIME_DIR": str(self.folder)}
        self._as = {}
        if unprivileged and os.geteuid() == 0:
            os.chown(self.folder, NOBODY, NOBODY)
            self._as = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        self._processes = []

    def start(self, *command, ready=None, **env):
        with open(self.folder / "log", "ab") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                env=self.env | env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self._as,
            )
        self._processes.append(process)
        if ready:
            until(lambda: process.poll() is not None or ready(), 60)
            assert process.poll() is None, (self.folder / "log").read_text(errors="replace")
        return process

    @property
    def pids(self):
        return [process.pid for process in self._processes]

    def run(self, *command, check=True, **env):
        done = subprocess.run(
            list(map(str, command)),
            env=self.env | env,
            capture_output=True,
            text=True,
            timeout=30 * SLOWNESS,
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout

    def listens(self, name):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.folder / name)) == 0

    def start_bus(self):
        """A session bus that starts no services by itself."""
        (self.folder / "bus.conf").write_text(
            f"<busconfig><type>session</type><listen>unix:path={self.folder}/bus</listen>"
            '<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/>'
            '<allow own="*"/></policy></busconfig>'
        )
        self.env["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={self.folder}/bus"
        self.start("dbus-daemon", "--config-file=bus.conf", ready=lambda: self.listens("bus"))

    def start_pipewire(self):
        pipewire = self.start(*URGENT, "pipewire", ready=lambda: self.listens("pipewire-0"))
        self.start("wireplumber", ready=lambda: "WirePlumber" in self.run("pw-cli", "ls", "Client"))
        return pipewire

    def close(self):
        for process in reversed(self._processes):
            process.kill()
            process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)
