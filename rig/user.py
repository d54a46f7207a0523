"""A user with an empty home, who runs the installed command."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from recorder.rpc.keys import ensure_keys
from rig.waiting import SLOWNESS

RECORDER = str(Path(sys.executable).with_name("recorder"))
DESKTOP_PREFIXES = ("DISPLAY", "WAYLAND_", "XAUTHORITY", "XDG_", "RECORDER_", "DBUS_", "PULSE_")


def alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def family(pid):
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def kill_all(pid):
    """Kills that process and all below it. None of them sees another one go."""
    members = []
    with contextlib.suppress(psutil.NoSuchProcess):
        members = family(pid)
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for member in members:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.send_signal(number)


def make_keys():
    """Returns the public keys of a daemon and of a client, whose secret one is in the file `c`."""
    return [ensure_keys(path)[0] for path in (None, "c")]


class User:
    def __init__(self):
        self.home = Path(tempfile.mkdtemp(prefix="rec"))  # short, since it holds sockets
        self.runtime = self.home / "run"
        self.runtime.mkdir(mode=0o700)
        self.sockets = self.runtime / "recorder"
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(DESKTOP_PREFIXES)}
        self.env.pop("PYTEST_ADDOPTS", None)  # Those are for this run, and not for the user's.
        self.env |= {"HOME": str(self.home), "XDG_RUNTIME_DIR": str(self.runtime)}
        self.env["PATH"] = f"{Path(RECORDER).parent}:{self.env['PATH']}"
        self.ended_earlier = []  # what the daemon lists as ended, from before this test
        self._spawned = []

    def run(self, *arguments, status=0, prefix=(), env=None):
        done = subprocess.run(
            [*prefix, RECORDER, *map(str, arguments)],
            env=self.env | (env or {}),
            cwd=self.home,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=120 * SLOWNESS,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert status is None or done.returncode == status, (done.returncode, done.stderr)
        return done

    def json(self, *arguments, **how):
        return json.loads(self.run("--json", *arguments, **how).stdout)

    def error(self, *arguments, status=1, **how):
        return self.run(*arguments, status=status, **how).stderr

    def screenshot(self, *flags, **how):
        """Runs `recorder screenshot`, and returns the picture as RGB."""
        path = self.run("screenshot", *flags, **how).stdout.removesuffix("\n")
        return np.array(Image.open(path).convert("RGB"))

    def spawn(self, *arguments, prefix=(), env=None, program=RECORDER, **how):
        how = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | how
        command = [*prefix, program, *map(str, arguments)]
        env = self.env | (env or {})
        process = subprocess.Popen(command, env=env, cwd=self.home, start_new_session=True, **how)
        self._spawned.append(process)
        return process

    def python(self, *arguments, timeout=120):
        process = self.spawn(*arguments, program=sys.executable)
        out, err = process.communicate(timeout=timeout)
        assert process.returncode == 0, err
        return out

    def write_config(self, content):
        path = self.home / ".config/recorder/config.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def start_daemon(self):
        """Starts it with this user's environment as it is now."""
        self.run("daemon", "--detach")

    def quit_daemon(self):
        if (self.sockets / "control").exists():
            self.run("quit", status=None)

    def daemon_log(self):
        log = self.sockets / "daemon.log"
        return log.read_text(errors="replace") if log.exists() else ""

    def end_spawned(self):
        while self._spawned:
            with self._spawned.pop() as process:
                if process.poll() is None:
                    kill_all(process.pid)
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # its orphans, which would slow the rest

    def close(self):
        """Returns what the daemon logged."""
        self.end_spawned()
        self.quit_daemon()
        logged = self.daemon_log()
        shutil.rmtree(self.home, ignore_errors=True)
        return logged
