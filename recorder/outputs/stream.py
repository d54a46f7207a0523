"""A live stream. Whatever its server does, `write` returns at once and nothing fails."""

import contextlib
import logging
import math
import pickle
import subprocess
import sys
import threading
from collections import deque
from typing import IO

from recorder import events
from recorder.config.outputs import StreamSpec
from recorder.config.parsers import redacted, without_secrets
from recorder.errors import OutputError
from recorder.media.packet import Annotation, Item, Packet, is_frame
from recorder.outputs.base import Output, OutputContext, OutputStatus
from recorder.results import StreamState, StreamStatus
from recorder.system import logs
from recorder.system.liveness import STREAM_GRACE

_KEYFRAME_SECONDS = 2.0  # A viewer who joins waits this long. The large services ask for it.
_MAX_LAG_SECONDS = 3.0
_RETRY_SECONDS = (0.5, 1.0, 2.0, 5.0)
_ACCEPTED_SECONDS = 1.5  # A server that refuses the key hangs up sooner.
log = logging.getLogger(__name__)


class LiveStream(Output):
    """Sends packets to a relay process, since FFmpeg's connections block and hold the GIL."""

    def __init__(self, spec: StreamSpec, context: OutputContext) -> None:
        self._address = without_secrets(spec.url)
        self._job = spec.url, context.tracks, logs.is_verbose()
        self._emit, self._is_alone = context.emit, spec.is_alone
        self._tried = threading.Event()
        self._end = 0.0
        # The stream thread owns these.
        self._state = StreamState.CONNECTING
        self._problem: str | None = None
        self._frames = self._bytes = 0
        self._live_at, self._was_accepted = math.inf, False
        self._last_loss: str | None = None
        self._changed = threading.Condition()  # guards the fields below
        self._queue: deque[Packet] = deque()
        self._joined_at: float | None = None  # the keyframe since which nothing is missing
        self._keyframe_at = 0.0
        self._closing = False
        self._relay: subprocess.Popen[bytes] | None = None
        self._thread = threading.Thread(target=self._run, name="stream", daemon=True)
        self._thread.start()

    def wants_keyframe(self, time: float) -> bool:
        due = self._joined_at is None or time - self._keyframe_at >= _KEYFRAME_SECONDS
        return due and self._state == StreamState.LIVE

    def wait_for_start(self, timeout: float) -> bool:
        """Waits for the first attempt to connect, and raises if that has failed."""
        tried = self._tried.wait(timeout)
        if tried and self._problem:
            raise OutputError(f"cannot stream to {self._address}: {self._problem}")
        return tried

    def status(self) -> OutputStatus:
        stream = StreamStatus(self._address, self._state, self._problem)
        return OutputStatus(self._frames, self._end, self._bytes, stream=stream)

    def write(self, item: Item) -> None:
        if is_frame(item):
            self._end = item.end
        if isinstance(item, Annotation) or self._state != StreamState.LIVE:
            return
        with self._changed:
            if self._queue and item.time - self._queue[0].time > _MAX_LAG_SECONDS:
                self._queue.clear()  # A slow connection skips ahead.
                self._joined_at = None
            if item.track == 0 and item.keyframe:
                self._keyframe_at = item.time
                self._joined_at = item.time if self._joined_at is None else self._joined_at
            if self._joined_at is not None and item.time >= self._joined_at:
                self._queue.append(item)
                self._changed.notify()

    def _run(self) -> None:
        failures = 0
        while not self._closing:
            problem = self._relay_until_lost()
            self._was_accepted |= self._end - self._live_at >= _ACCEPTED_SECONDS
            if self._closing:
                break
            if self._live_at < math.inf and not self._was_accepted:
                problem += "; the server hangs up at once, so check the stream's key"
                self._last_loss = problem
            self._live_at = math.inf
            failures = 0 if self._state == StreamState.LIVE else failures + 1
            before, self._state, self._problem = self._state, StreamState.RECONNECTING, problem
            if before != self._state:
                self._emit(events.StreamLost(self._address, problem))
            self._tried.set()
            with self._changed:
                pause = _RETRY_SECONDS[min(failures, len(_RETRY_SECONDS) - 1)]
                self._changed.wait_for(lambda: self._closing, pause)

    def _relay_until_lost(self) -> str:
        # The address goes through the pipe, where `ps` does not show it.
        self._relay = relay = subprocess.Popen(
            [sys.executable, "-P", "-m", "recorder.outputs.relay"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        assert relay.stdin and relay.stdout
        reader = threading.Thread(target=self._log_lines, args=(relay.stderr,), daemon=True)
        reader.start()
        said = b""
        with contextlib.suppress(BrokenPipeError), relay.stdin as pipe:
            pickle.dump(self._job, pipe)
            pipe.flush()
            if (said := relay.stdout.readline()) == b"\n":
                self._go_live()
                while packet := self._next():
                    pickle.dump(packet, pipe)
                    pipe.flush()
                    self._frames += packet.track == 0
                    self._bytes += len(packet.data)
        with relay.stdout:
            said += relay.stdout.read()
        relay.wait()
        reader.join()
        if relay.returncode > 0:
            return "the relay process failed; the log says why"
        return said.decode(errors="replace").strip() or "the server does not answer"

    def _log_lines(self, stderr: IO[bytes]) -> None:
        """Logs the relay's lines without the key, which FFmpeg or the server may have quoted."""
        with stderr:
            for line in stderr:
                text = redacted(line.decode(errors="replace").rstrip(), self._job[0])
                retrying = self._state == StreamState.RECONNECTING  # Each try says the same.
                log.log(logging.DEBUG if retrying else logging.INFO, "%s", text)

    def _go_live(self) -> None:
        with self._changed:
            self._queue.clear()
            self._joined_at, self._state, self._problem = None, StreamState.LIVE, None
        self._live_at = self._end
        self._emit(events.StreamLive(self._address))
        self._tried.set()

    def _next(self) -> Packet | None:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closing)
            return self._queue.popleft() if self._queue else None

    def close(self, discard: bool) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join(STREAM_GRACE)
        while self._thread.is_alive():
            if self._relay:
                self._relay.kill()
            self._thread.join(0.05)
        if self._is_alone and self._last_loss and not (self._was_accepted or discard):
            raise OutputError(f"nothing was streamed to {self._address}: {self._last_loss}")
