"""Finds out whether a GPU converts right here, and caches that until a device or driver changes."""

import contextlib
import logging
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import msgspec

from recorder.config import paths
from recorder.system.gpus import usable_gpus
from recorder.system.liveness import GPU_TRIAL_DEADLINE
from recorder.version import __version__

_DRIVER_VARIABLES = ("LD_", "LIBGL_", "MESA_", "GALLIUM_", "DRI_", "EGL_", "__EGL", "__GL", "__NV")
_LIBRARY_CACHE = Path("/etc/ld.so.cache")  # Every install of a driver rewrites it.

log = logging.getLogger(__name__)


class Verdict(msgspec.Struct, frozen=True):
    """The result of testing the GPUs for one display."""

    route: str | None  # None if no GPU will do
    detail: str  # the renderer, or else why not
    software_route: str | None = None  # what --convert gpu can still take


class _Stored(msgspec.Struct):
    circumstances: str
    verdict: Verdict


def _circumstances() -> str:
    gpus = [(*gpu[:3], os.access(gpu.node, os.R_OK | os.W_OK)) for gpu in usable_gpus()]
    variables = sorted(item for item in os.environ.items() if item[0].startswith(_DRIVER_VARIABLES))
    installed = _LIBRARY_CACHE.exists() and _LIBRARY_CACHE.stat().st_mtime
    return ascii((__version__, sys.prefix, os.uname().release, installed, gpus, variables))


def _file(x_display: str | None) -> Path:
    return paths.cache_folder() / f"gpu{quote(os.fsencode(x_display or ''), ':')}.json"


def forget(x_display: str | None) -> None:
    with contextlib.suppress(OSError):
        _file(x_display).unlink()


def fresh_verdict(x_display: str | None) -> Verdict:
    circumstances = _circumstances()
    command = [sys.executable, "-P", "-m", "recorder.convert.trial", x_display or ""]
    try:
        done = subprocess.run(command, capture_output=True, timeout=GPU_TRIAL_DEADLINE, check=True)
        verdict = msgspec.json.decode(done.stdout.rstrip().rpartition(b"\n")[2], type=Verdict)
    except subprocess.TimeoutExpired:
        return Verdict(None, f"OpenGL did not answer within {GPU_TRIAL_DEADLINE} s")
    except (subprocess.CalledProcessError, msgspec.DecodeError) as error:
        log.info("the trial of OpenGL failed: %s", getattr(error, "stderr", error))
        return Verdict(None, "the OpenGL driver crashes")
    with contextlib.suppress(OSError):  # A file that is cut short only costs another trial.
        (file := _file(x_display)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(msgspec.json.encode(_Stored(circumstances, verdict)))
    return verdict


def verdict_for(x_display: str | None) -> Verdict:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        stored = msgspec.json.decode(_file(x_display).read_bytes(), type=_Stored)
        if stored.circumstances == _circumstances():
            return stored.verdict
    return fresh_verdict(x_display)
