"""The daemon's verbs, as methods with typed results and typed errors."""

import contextlib
import json
import os
import time
from collections.abc import Collection, Iterator
from datetime import timedelta
from typing import Any, Self

import zmq
from msgspec import convert

from recorder import results
from recorder.config import layers, parsers, paths
from recorder.config.option import check_keys, parsed
from recorder.config.options import (
    DISPLAY_OPTIONS,
    FIND_OPTIONS,
    SCREENSHOT_OPTIONS,
    START_OPTIONS,
    Options,
)
from recorder.errors import NoDaemonError, StateError, UsageError
from recorder.results import RecordingStatus
from recorder.rpc.connection import Connection, DaemonLost, Remote
from recorder.rpc.keys import load_keys

PathLike = str | os.PathLike[str]
Event = dict[str, Any]


def _status(reply: object) -> RecordingStatus:
    return convert(reply, RecordingStatus)


def _remote(
    connect: str | None, server_key: str | None, key_file: PathLike | None
) -> Remote | None:
    def setting(key: str, given: PathLike | None) -> str | None:
        if given is not None:
            return os.fspath(given)
        return os.environ.get(layers.variable_of(key)) or None

    if (address := setting("connect", connect)) is None:
        return None
    if (theirs := setting("server_key", server_key)) is None:
        raise UsageError(
            "connect needs --server-key. To get that key, run `recorder keygen` on the daemon's "
            "machine"
        )
    return Remote(
        parsed("connect", address, parsers.tcp_address),
        parsed("server_key", theirs, parsers.curve_key).encode(),
        load_keys(setting("key_file", key_file)),
    )


class Client:
    """Sends requests to the daemon. Several threads may use one client.

    `timeout` is how long a request may wait to be begun, and how long the daemon may be silent.
    With `autostart`, a verb that needs a daemon starts one if none runs. `connect`, `server_key`
    and `key_file` reach a daemon over TCP; each defaults to its RECORDER_ variable. Over TCP,
    `download` brings a file back, and its `output` is then a path on this machine. With `verbose`,
    what the daemon logs about each request is printed to standard error.
    """

    def __init__(
        self,
        *,
        timeout: float = 10.0,
        autostart: bool = True,
        connect: str | None = None,
        server_key: str | None = None,
        key_file: PathLike | None = None,
        verbose: bool = False,
    ) -> None:
        self._verbose = verbose
        remote = _remote(connect, server_key, key_file)
        self.is_remote = remote is not None
        self._connection = Connection(timeout, remote)
        self._enclosing: Connection | None = None
        if not remote and os.path.exists(path := os.environ.get(paths.CONTROL_VARIABLE, "")):
            self._enclosing = Connection(timeout, None, path)
        self._timeout = timeout
        self._autostart = autostart and not remote

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connection. The daemon's recordings go on."""
        self._connection.close()
        if self._enclosing:
            self._enclosing.close()

    def start(
        self, output: PathLike | None = None, *, name: str | None = None, **options: Any
    ) -> RecordingStatus:
        """Starts a recording, and returns once the first frame is in the file."""
        return _status(self._job("start", options, START_OPTIONS, output, name=name))

    def toggle(
        self, output: PathLike | None = None, *, name: str | None = None, **options: Any
    ) -> RecordingStatus:
        """Stops the recording of this name (default: "toggle"), or else starts it."""
        try:
            return _status(self._job("toggle", options, START_OPTIONS, output, name=name))
        except UsageError:
            # A mistake in the settings only matters to a start.
            with contextlib.suppress(NoDaemonError, UsageError):
                if self.status(name or "toggle").recordings:
                    return self.stop(name or "toggle")
            raise

    def stop(self, name: str | None = None, *, discard: bool = False) -> RecordingStatus:
        """Stops a recording, and returns once the file is closed."""
        return _status(self._call("stop", name=name, discard=discard))

    def pause(self, name: str | None = None, *, toggle: bool = False) -> RecordingStatus:
        """Pauses a recording. With `toggle`, it resumes one that is paused."""
        reply = self._call("pause", self._connection_for(name), name=name, toggle=toggle or None)
        return _status(reply)

    def resume(self, name: str | None = None) -> RecordingStatus:
        return _status(self._call("resume", self._connection_for(name), name=name))

    def mark(
        self, label: str | None = None, *, name: str | None = None, data: object = None
    ) -> results.Mark:
        """Adds a chapter at this moment. `data` is any JSON value, and goes into the index."""
        data = parsed("data", data, parsers.data)
        reply = self._call("mark", self._connection_for(name), name=name, label=label, data=data)
        return convert(reply, results.Mark)

    def save(
        self,
        output: PathLike | None = None,
        *,
        last: float | str | timedelta | None = None,
        name: str | None = None,
        overwrite: bool = False,
        download: bool = False,
        fit: int | str | None = None,
        copy: bool | None = None,
    ) -> results.Saved:
        """Writes the replay buffer, or its `last` stretch, to a file."""
        params = {"name": name, "last": layers.plain(last), "overwrite": overwrite}
        params |= {key: one for key, one in (("fit", fit), ("copy", copy)) if one is not None}
        if copy and not self.is_remote:
            params["session"] = layers.session()
        if download and self.is_remote:
            return convert(self._download("save", output, params), results.Saved)
        return convert(self._call("save", output=self._output(output), **params), results.Saved)

    def clip(
        self,
        source: PathLike,
        output: PathLike | None = None,
        *,
        download: bool = False,
        **options: Any,
    ) -> results.Clip:
        """Has the daemon make a clip, as `recorder.clip` would."""
        params = self._footage_params(source, options)
        if download and self.is_remote:
            return convert(self._download("clip", output, params), results.Clip)
        if params.get("copy") and not self.is_remote:
            params["session"] = layers.session()
        reply = self._call_or_start("clip", params | {"output": self._output(output)})
        return convert(reply, results.Clip)

    def find(self, text: str, source: PathLike, **options: Any) -> results.Found:
        """Has the daemon search its footage for a text, as `recorder.find` would."""
        check_keys(options, FIND_OPTIONS)
        params = self._footage_params(source, options).items()
        wanted = {key: value for key, value in params if key in (*FIND_OPTIONS, "source")}
        reply = self._call_or_start("find", wanted | {"query": layers.sought(text)})
        return convert(reply, results.Found)

    def _footage_params(self, source: PathLike, options: dict[str, Any]) -> dict[str, Any]:
        params = layers.with_variables(options if self.is_remote else layers.for_clip(options))
        params = {key: layers.plain(value) for key, value in params.items()}
        return params | {"source": self._output(source)}

    def _download(self, method: str, output: PathLike | None, params: dict[str, Any]) -> Any:
        from recorder.rpc.download import download

        params = {key: layers.plain(value) for key, value in params.items()}
        return download(self._call, method, paths.output(output), params)

    def check(
        self, name: str | None = None, *, max_still: float | str | timedelta | None = None
    ) -> list[results.Health]:
        """Returns the health of each recording that runs, waits or has failed, if any."""
        reply = self._call("check", name=name, max_still=layers.plain(max_still))
        return convert(reply, list[results.Health])

    def status(self, name: str | None = None) -> results.Status:
        return convert(self._call("status", self._connection_for(name), name=name), results.Status)

    def quit(self) -> results.Status:
        """Ends the daemon. `ended` lists the recordings that this closed."""
        return convert(self._call("quit"), results.Status)

    def screenshot(
        self, output: PathLike | None = None, *, download: bool = False, **options: Any
    ) -> results.Screenshot:
        if download and self.is_remote:
            return convert(self._download("screenshot", output, options), results.Screenshot)
        reply = self._job("screenshot", options, SCREENSHOT_OPTIONS, output)
        return convert(reply, results.Screenshot)

    def sources(self, display: str | None = None, **options: Any) -> results.Sources:
        reply = self._job("sources", {"display": display, **options}, DISPLAY_OPTIONS)
        return convert(reply, results.Sources)

    def doctor(self, display: str | None = None, **options: Any) -> list[results.Check]:
        reply = self._job("doctor", {"display": display, **options}, DISPLAY_OPTIONS)
        return convert(reply, list[results.Check])

    def config(self) -> dict[str, Any]:
        """Returns the daemon's settings, and where each came from."""
        return dict(self._call_or_start("config", {}))

    def events(self, timeout: float | None = None) -> Iterator[Event]:
        """Yields each event from now on, until the daemon quits or none comes for `timeout`."""
        here = self._call_or_start("events", {})
        return self._follow(here["seq"], timeout)

    def _follow(self, seen: int, timeout: float | None) -> Iterator[Event]:
        with self._connection.connect(zmq.SUB, "events") as monitored:
            monitored.socket.subscribe(b"")
            # A subscription takes a moment to arrive, so ask for what was missed meanwhile.
            heard_at, poll_interval = time.monotonic(), 0.02
            while timeout is None or time.monotonic() - heard_at < timeout:
                frame = monitored.receive(min(poll_interval, timeout or poll_interval))
                events = [json.loads(frame)] if frame else []
                if not events or events[0]["seq"] > seen + 1:
                    with contextlib.suppress(NoDaemonError):  # Its last events are on their way.
                        events = self._call("events", after=seen)["events"]
                poll_interval = min(2 * poll_interval, 60.0)
                for event in events:
                    if event["seq"] > seen:
                        seen = event["seq"]
                        yield event
                        if event["event"] == "quit":
                            return
                        heard_at = time.monotonic()

    def _call(self, method: str, connection: Connection | None = None, /, **params: object) -> Any:
        given = {key: value for key, value in params.items() if value is not None}
        if parsed("verbose", given.pop("verbose", False), parsers.switch) or self._verbose:
            given["verbose"] = True
        return (connection or self._connection).call(method, given)

    def _connection_for(self, name: str | None) -> Connection | None:
        """Returns the `record` whose COMMAND we are, if the request names no recording."""
        return self._enclosing if name is None else None

    def _output(self, output: PathLike | None) -> str | None:
        absolute = paths.output(output)
        return os.fspath(output) if output and self.is_remote else absolute

    def _job(
        self,
        method: str,
        options: dict[str, Any],
        keys: Collection[str],
        output: PathLike | None = None,
        **params: object,
    ) -> Any:
        """Sends a request that carries the caller's settings, folder and desktop session."""
        if self.is_remote:  # This machine's settings are about another screen.
            options = {key: layers.plain(value) for key, value in options.items()}
        else:
            options = self._with_settings(options, keys, output, params.get("name"))
            params["session"] = layers.session()
            if "notify" in keys and layers.is_under_test():
                options.setdefault("notify", False)
        return self._call_or_start(method, options | params | {"output": self._output(output)})

    @staticmethod
    def _with_settings(
        given: dict[str, Any], keys: Collection[str], output: PathLike | None, name: Any
    ) -> dict[str, Any]:
        """Adds the stored settings. Raises UsageError for a wrong one."""
        options = layers.merged(given, keys, name)
        if keys is START_OPTIONS and options.keys() - given.keys():
            # A start with no stored settings is spared this import.
            from recorder.config.resolve import recording_options

            path = paths.output(output) or layers.login_outputs().get(name)
            return recording_options(path, given, keys, name)
        Options.parse(options)
        return options

    def _call_or_start(self, method: str, params: dict[str, object]) -> Any:
        give_up = time.monotonic() + self._timeout
        while True:
            try:
                return self._call(method, **params)
            except NoDaemonError as error:
                lost = isinstance(error, DaemonLost)
                if lost or not self._autostart or time.monotonic() > give_up:
                    raise
            from recorder.rpc.spawn import spawn_daemon

            # This caller's RECORDER_ variables must not become every later caller's defaults.
            inherited = {k: v for k, v in os.environ.items() if not k.startswith("RECORDER_")}
            with contextlib.suppress(StateError):  # Another daemon is starting or quitting.
                spawn_daemon(inherited, {})
