"""This machine's CURVE key pair."""

import os
from pathlib import Path

import zmq

from recorder.config import parsers, paths
from recorder.errors import RecorderError, UsageError


def _path(key_file: str | None) -> Path:
    return (
        Path(paths.absolute(key_file)) if key_file else paths.config_file().with_name("secret.key")
    )


def load_keys(key_file: str | None) -> tuple[bytes, bytes]:
    """Returns the public key and the secret one."""
    path = _path(key_file)
    try:
        secret = parsers.curve_key(path.read_text("utf-8-sig")).encode()
    except FileNotFoundError:
        raise UsageError(f"there is no {path}: `recorder keygen` makes it") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise UsageError(f"{path} is not a key from `recorder keygen`") from None
    return zmq.curve_public(secret), secret


def ensure_keys(key_file: str | None) -> tuple[str, Path]:
    """Makes the secret key unless there is one. Returns the public key, and the secret's file."""
    path = _path(key_file)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(zmq.curve_keypair()[1] + b"\n")
    except FileExistsError:
        pass
    except OSError as error:
        raise RecorderError(f"cannot write {path}: {error.strerror}") from None
    return load_keys(key_file)[0].decode(), path
