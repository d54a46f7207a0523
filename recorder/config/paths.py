"""Where the sockets, the config file and the recordings are."""

import os
import stat
import time
from pathlib import Path

from recorder.config import parsers
from recorder.config.option import parsed
from recorder.errors import RecorderError, UsageError

OUTPUT_FOLDER_VARIABLE = "RECORDER_OUTPUT_FOLDER"
CONTROL_VARIABLE = "RECORDER_CONTROL"  # the socket of the `record` that runs this command
STANDARD_OUTPUT = "-"
_MAX_SOCKET_PATH = 107


def runtime_folder() -> Path:
    """Returns the sockets' folder, made if need be, after checking that it is ours alone."""
    base = os.environ.get("XDG_RUNTIME_DIR", "")
    if os.path.isabs(base) and os.access(base, os.W_OK):
        folder = Path(base, "recorder")
    else:
        folder = Path(os.environ.get("TMPDIR") or "/tmp", f"recorder-{os.geteuid()}").absolute()
    if len(os.fsencode(folder / "control")) > _MAX_SOCKET_PATH:
        raise UsageError(f"{folder} is too long a path for a socket: set a shorter XDG_RUNTIME_DIR")
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
    except OSError as error:
        raise RecorderError(f"cannot make {folder}: {error.strerror}") from None
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o022:
        raise RecorderError(
            f"{folder} is not a folder that only you can write to, so it cannot be trusted: "
            "remove it, or set XDG_RUNTIME_DIR"
        )
    if found.st_mode & 0o077:
        folder.chmod(0o700)
    return folder


def config_home() -> Path:
    import platformdirs

    return platformdirs.user_config_path()


def state_home() -> Path:
    import platformdirs

    return platformdirs.user_state_path()


def cache_folder() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("recorder")


def config_file() -> Path:
    return config_home() / "recorder" / "config.toml"


def recordings_folder() -> Path:
    import platformdirs

    chosen = os.environ.get(OUTPUT_FOLDER_VARIABLE)
    return Path(absolute(chosen)) if chosen else platformdirs.user_videos_path() / "Recordings"


def dated_name(prefix: str) -> str:
    return time.strftime(f"{prefix}-%Y-%m-%d_%H-%M-%S")


def absolute(output: str | os.PathLike[str]) -> str:
    """Makes a path absolute. It keeps `..`, since a symlink may come before that."""
    path = os.fspath(output)
    if path.startswith("~/"):
        path = os.path.expanduser(path)
    return os.path.join(os.getcwd(), path) if path and not os.path.isabs(path) else path


def output(given: str | os.PathLike[str] | None, may_be_standard: bool = False) -> str | None:
    """Checks OUT, and makes it absolute. The text `-` is standard output, but a Path is not."""
    if given != STANDARD_OUTPUT:
        return None if given is None else absolute(parsed("output", os.fspath(given), parsers.text))
    if not may_be_standard:
        raise UsageError(
            "only `record` and a local `screenshot` can write to standard output. For a file "
            "that is named -, write ./-"
        )
    if os.isatty(1):
        raise UsageError("standard output is a terminal: redirect it, or name a file")
    return STANDARD_OUTPUT


def is_pipe(output: str | None) -> bool:
    return output == STANDARD_OUTPUT or bool(
        output and os.path.exists(output) and Path(output).is_fifo()
    )


def packaged(name: str) -> str:
    """Returns the text of a file that ships inside the package."""
    return (Path(__file__).parents[1] / "data" / name).read_text()


def index_path(video: str) -> str:
    return video.rstrip("/") + ".jsonl"


def text_path(video: str) -> str:
    return f"{video}.ocr"


def is_inside(path: str, folder: str | os.PathLike[str]) -> bool:
    """Returns whether the path is that folder or lies below it, once all links are followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))
