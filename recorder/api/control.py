"""Lets the command of a `recorder record` steer that recording, as if a daemon held it."""

import os
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import zmq

from recorder.api.foreground import Recording
from recorder.config import paths
from recorder.daemon.verbs import Data, Label, Switch, Verbs
from recorder.errors import StateError, explain
from recorder.results import State, Status
from recorder.rpc import protocol
from recorder.system.wakeup import Wakeup
from recorder.version import __version__

_VERBS = Verbs()


@_VERBS.add()
def mark(recording: Recording, label: Label = None, data: Data = None) -> object:
    return recording.mark(label, data=data)


@_VERBS.add()
def pause(recording: Recording, toggle: Switch = False) -> object:
    is_paused = toggle and recording.status().state == State.PAUSED
    return recording.resume() if is_paused else recording.pause()


@_VERBS.add()
def resume(recording: Recording) -> object:
    return recording.resume()


@_VERBS.add()
def status(recording: Recording) -> Status:
    latest, has_ended = recording.status(), recording.wait(0)
    running, ended = ([], [latest]) if has_ended else ([latest], [])
    return Status(recordings=running, ended=ended, pid=os.getpid(), version=__version__)


@_VERBS.add()
def events(_: Recording) -> object:
    """Answers at once. A client that has waited long asks this to see that we still run."""
    return {}


class ControlSocket:
    """Answers requests for one recording, on a thread of its own."""

    def __init__(self, recording: Callable[[], Recording | None]) -> None:
        self.path = Path(paths.runtime_folder(), f"r{os.getpid()}")
        self._recording, self._closing = recording, Wakeup()
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        self._socket.maxmsgsize = protocol.MAX_REQUEST_BYTES
        self._socket.bind(f"ipc://{self.path}")
        self._thread = threading.Thread(target=self._serve, name="control", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        while self._socket in zmq.select([self._socket, self._closing.fileno()], [], [])[0]:
            sender, *frames = self._socket.recv_multipart()
            self._socket.send_multipart([sender, self._answer(frames)])

    def _answer(self, frames: list[bytes]) -> bytes:
        if isinstance(request := protocol.parse_request(frames), bytes):
            return request
        try:
            verb = _VERBS.find(request.method, request.deadline)
            if not (recording := self._recording()):
                raise StateError("the recording of this command could not start")
            result = verb.handler(recording, **verb.parse(request.params))
            return protocol.result_reply(request.id, result, with_version=True)
        except Exception as error:
            return protocol.error_reply(request.id, explain(error), with_version=True)

    def close(self) -> None:
        with closing(self._closing):
            self._closing.set()
            self._thread.join()
        self._context.destroy(linger=0)
        self.path.unlink(missing_ok=True)
