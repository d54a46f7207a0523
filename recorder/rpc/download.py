"""Brings a file that a remote daemon has made to this machine."""

import base64
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

import msgspec

from recorder.config import layers, paths
from recorder.config.destinations import Destination, IfExists, if_exists_for, is_folder
from recorder.config.options import FILE_OPTIONS, Options
from recorder.errors import OutputError
from recorder.outputs.storage import NewFile, remove_index
from recorder.results import Download
from recorder.system.clipboard import clipboard_command, copy_to_clipboard

Call = Callable[..., Any]


def _receive(call: Call, download: Download, file: NewFile) -> None:
    offset = 0
    while offset < download.bytes:
        data = base64.b64decode(call("fetch", token=download.token, offset=offset)["data"])
        if not data:
            raise OutputError(f"the download of {download.name} ended early")
        file.write_at(offset, data)
        offset += len(data)
    file.sync()


def download(call: Call, method: str, output: str | None, params: dict[str, Any]) -> Any:
    """Calls the method, fetches its file, and returns its result. A failure leaves no file."""
    local = Options.parse(layers.merged({key: params.pop(key, None) for key in FILE_OPTIONS}))
    if copies := Options.parse({"copy": params.pop("copy", False)}).copy:
        clipboard_command()
    names_a_file = output is not None and not is_folder(output)
    if_exists = if_exists_for(local.overwrite)
    with ExitStack() as files:

        def new_file(path: str, if_exists: IfExists) -> NewFile:
            destination = Destination(path, local.file_mode, if_exists)
            return files.enter_context(closing(NewFile(destination)))

        # A name that cannot be used is refused before the daemon does the work.
        video = new_file(output, if_exists) if output and names_a_file else None
        name = os.path.basename(video.path) if video else None
        result = call(method, **params, output=name, download=True)
        first, *others = msgspec.convert(result.pop("files"), list[Download])
        if not video:
            folder = output or paths.recordings_folder()
            video = new_file(os.path.join(folder, os.path.basename(first.name)), IfExists.NUMBER)
        _receive(call, first, video)
        if not names_a_file:
            video.publish()  # Only now is its number known.
        index = new_file(paths.index_path(video.path), if_exists) if others else None
        if index:
            _receive(call, others[0], index)
        video.publish()
        if index:
            index.publish(paths.index_path(video.path))
        else:
            remove_index(video.path)  # It told of the video that has just been replaced.
    if copies:
        copy_to_clipboard(video.path)
    return result | {"output": video.path}
