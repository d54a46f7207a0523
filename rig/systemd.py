"""A real systemd user manager, in a control group and a mount namespace of its own."""

import os
import subprocess
from pathlib import Path

from rig.waiting import until

_BOOT = """
echo $$ > "$0/cgroup.procs"
exec unshare --mount --cgroup sh -ec '
    umount --lazy --recursive /sys/fs/cgroup
    mount -t cgroup2 none /sys/fs/cgroup
    mount -t tmpfs none /run
    mkdir -p /run/systemd/system
    exec /lib/systemd/systemd --user'
"""


def _own_cgroup():
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    root = next(fields[1] for fields in mounts if fields[2] == "cgroup2")
    return Path(root + Path("/proc/self/cgroup").read_text().split("0::")[1].strip())


class UserManager:
    def __init__(self, user):
        self._env = user.env
        self._cgroup = _own_cgroup() / user.home.name
        self._cgroup.mkdir()
        # It knows nothing of the desktop, and none of the machine's own units is started.
        target = user.home / ".config/systemd/user/default.target"
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text("[Unit]\n")
        for name in ("pipewire.service", "pipewire-pulse.service", "pulseaudio.service"):
            (target.parent / name).symlink_to(os.devnull)
        env = {name: user.env[name] for name in ("HOME", "PATH", "XDG_RUNTIME_DIR")}
        self._process = subprocess.Popen(["sh", "-ec", _BOOT, self._cgroup], env=env)
        until(lambda: self.systemctl("is-active", "default.target", check=False) == "active")

    def systemctl(self, *words, check=True):
        command = ["systemctl", "--user", *words]
        done = subprocess.run(command, env=self._env, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def show(self, name):
        return self.systemctl("show", "--value", "--property", name, "recorder.service")

    def close(self):
        (self._cgroup / "cgroup.kill").write_text("1")
        self._process.wait()
        until(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text())
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(folder)
