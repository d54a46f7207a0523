"""What a client that comes over TCP may ask for."""

import os
from collections.abc import Mapping

from recorder.config import parsers, paths
from recorder.config.options import DaemonOptions, parsed, shown
from recorder.errors import UsageError


class RemoteRules:
    def __init__(self, options: DaemonOptions) -> None:
        self._options = options

    def check_inside(self, path: str) -> None:
        folder = os.path.realpath(paths.recordings_folder())
        if os.path.commonpath([folder, os.path.realpath(path)]) != folder:
            raise UsageError(f"a remote client stays inside the daemon's output folder, {folder}")

    def _output(self, given: object) -> str:
        path = os.path.join(paths.recordings_folder(), parsed("output", given, parsers.text))
        if ".." in path.split("/"):  # making its missing folders could reach outside
            raise UsageError("a remote client's output has no '..' in it")
        self.check_inside(path)
        # An index goes beside it.
        self.check_inside(path.rstrip("/") + ".jsonl")
        return path

    def _may_stream_to(self, url: str) -> bool:
        # By the text, so that no two parsers can disagree about which host is meant.
        allowed = (one.rstrip("/") for one in self._options.allow_stream)
        return any(
            url == one or (url.startswith(f"{one}/") and "udp:" not in one) for one in allowed
        )

    def confined(self, method: str, params: Mapping[str, object]) -> dict[str, object]:
        if method == "config":
            raise UsageError("a remote client cannot read the daemon's settings")
        if params.get("session") is not None:
            raise UsageError("a remote client cannot name a session")
        if params.get("mask") is False:
            raise UsageError("a remote client cannot lift the daemon's masks")
        display, stream = (params.get(key) for key in ("display", "stream"))
        if display is not None and display is not False:
            name = parsed("display", display, parsers.name)
            if name not in self._options.allow_display:
                raise UsageError(f"display {name!r} is not in the daemon's allow_display")
        if stream and not self._may_stream_to(parsed("stream", stream, parsers.stream_url)):
            raise UsageError(
                f"stream {shown('stream', stream)} is not in the daemon's allow_stream"
            )
        if params.get("output") is None:
            return dict(params)
        return {**params, "output": self._output(params["output"])}
