"""Lets the command of a `recorder record` steer that recording, as if a daemon held it."""

import os
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import zmq

from recorder.api.foreground import Recording
from recorder.config import paths
from recorder.daemon.verbs import Request, Verb, check_deadline
from recorder.errors import StateError, explain
from recorder.results import State, Status
from recorder.rpc import protocol
from recorder.system.wakeup import Wakeup
from recorder.version import __version__


def _status(recording: Recording, _: Request) -> Status:
    status, has_ended = recording.status(), recording.wait(0)
    running, ended = ([], [status]) if has_ended else ([status], [])
    return Status(recordings=running, ended=ended, pid=os.getpid(), version=__version__)


def _pause(recording: Recording, asked: Request) -> object:
    is_paused = asked.toggle and recording.status().state == State.PAUSED
    return recording.resume() if is_paused else recording.pause()


_VERBS = {
    "mark": Verb(lambda it, asked: it.mark(asked.label, data=asked.data), ("label", "data"), ()),
    "pause": Verb(_pause, ("toggle",), ()),
    "resume": Verb(lambda it, _: it.resume(), (), ()),
    "status": Verb(_status, (), ()),
    "events": Verb(
        lambda *_: {}, (), ()
    ),  # A client that waits long asks this, to see that we live.
}


class ControlSocket:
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
            check_deadline(request.deadline)
            if request.method not in _VERBS:
                raise protocol.UnknownMethod(f"no such method; there are: {', '.join(_VERBS)}")
            if not (recording := self._recording()):
                raise StateError("the recording of this command could not start")
            verb = _VERBS[request.method]
            result = verb.handler(recording, verb.parse(request.params))
            return protocol.result_reply(request.id, result, with_version=True)
        except Exception as error:
            return protocol.error_reply(request.id, explain(error), with_version=True)

    def close(self) -> None:
        with closing(self._closing):
            self._closing.set()
            self._thread.join()
        self._context.destroy(linger=0)
        self.path.unlink(missing_ok=True)
