"""A user with an empty home, who runs the installed command."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

RECORDER = str(Path(sys.executable).with_name("recorder"))
_DESKTOP_PREFIXES = ("DISPLAY", "WAYLAND_", "XAUTHORITY", "XDG_", "RECORDER_", "DBUS_", "PULSE_")


def alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def family(pid):
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


class User:
    def __init__(self):
        self.home = Path(tempfile.mkdtemp(prefix="rec"))  # short, since it holds sockets
        self.runtime = self.home / "run"
        self.runtime.mkdir(mode=0o700)
        self.sockets = self.runtime / "recorder"
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(_DESKTOP_PREFIXES)}
        self.env |= {"HOME": str(self.home), "XDG_RUNTIME_DIR": str(self.runtime)}
        self.env["PATH"] = f"{Path(RECORDER).parent}:{self.env['PATH']}"
        self._spawned = []

    def run(self, *arguments, status=0, prefix=(), env=None):
        done = subprocess.run(
            [*prefix, RECORDER, *map(str, arguments)],
            env=self.env | (env or {}),
            cwd=self.home,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=120,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert status is None or done.returncode == status, (done.returncode, done.stderr)
        return done

    def json(self, *arguments, **how):
        return json.loads(self.run("--json", *arguments, **how).stdout)

    def error(self, *arguments, status=1, **how):
        return self.run(*arguments, status=status, **how).stderr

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

    def close(self):
        """Returns what the daemon logged."""
        for process in self._spawned:
            if process.poll() is None:
                with contextlib.suppress(psutil.NoSuchProcess):
                    for member in family(process.pid):
                        member.kill()
            with process:
                pass
        if (self.sockets / "control").exists():
            self.run("quit", status=None)
        log = self.sockets / "daemon.log"
        logged = log.read_text(errors="replace") if log.exists() else ""
        shutil.rmtree(self.home, ignore_errors=True)
        return logged
