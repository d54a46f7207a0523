"""A live stream. Whatever its server does, `write` returns at once and nothing fails."""

import contextlib
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable

from recorder.config.parsers import without_secrets
from recorder.media.packet import Item, Note, Packet, Tracks

_KEYFRAME_SECONDS = 2.0  # what viewers wait when they join, and what the large services ask for
_MOST_LAG_SECONDS = 3.0
_RETRY_SECONDS = (0.5, 1.0, 2.0, 5.0)
_CLOSING_SECONDS = 0.5


class LiveStream:
    """The network is left to a relay process: FFmpeg's connections block, and hold the GIL."""

    def __init__(self, url: str, tracks: Tracks, emit: Callable[..., None]) -> None:
        self.address = without_secrets(url)
        self.state = "connecting"  # then live or reconnecting
        self.problem: str | None = None
        self.tried = threading.Event()
        self.frames = self.bytes = 0
        self._job = url, tracks
        self._emit = emit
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
        return due and self.state == "live"

    def write(self, item: Item) -> None:
        if isinstance(item, Note) or self.state != "live":
            return
        with self._changed:
            if self._queue and item.time - self._queue[0].time > _MOST_LAG_SECONDS:
                self._queue.clear()  # a slow line skips ahead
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
            if self._closing:
                break
            failures = 0 if self.state == "live" else failures + 1
            before, self.state, self.problem = self.state, "reconnecting", problem
            if before != self.state:
                self._emit("stream_lost", address=self.address, cause=problem)
            self.tried.set()
            with self._changed:
                pause = _RETRY_SECONDS[min(failures, len(_RETRY_SECONDS) - 1)]
                self._changed.wait_for(lambda: self._closing, pause)

    def _relay_until_lost(self) -> str:
        # The address goes through the pipe, where `ps` does not show it. FFmpeg's log might.
        self._relay = relay = subprocess.Popen(
            [sys.executable, "-P", "-m", "recorder.outputs.relay"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert relay.stdin and relay.stdout
        said = b""
        with contextlib.suppress(BrokenPipeError), relay.stdin as pipe:
            pickle.dump(self._job, pipe)
            pipe.flush()
            if (said := relay.stdout.readline()) == b"\n":
                self._go_live()
                while packet := self._next():
                    pickle.dump(packet, pipe)
                    pipe.flush()
                    self.frames += packet.track == 0
                    self.bytes += len(packet.data)
        with relay.stdout:
            said += relay.stdout.read()
        relay.wait()
        return said.decode(errors="replace").strip() or "the server does not answer"

    def _go_live(self) -> None:
        with self._changed:
            self._queue.clear()
            self._joined_at, self.state, self.problem = None, "live", None
        self._emit("stream_live", address=self.address)
        self.tried.set()

    def _next(self) -> Packet | None:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closing)
            return self._queue.popleft() if self._queue else None

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join(_CLOSING_SECONDS)
        while self._thread.is_alive():
            if self._relay:
                self._relay.kill()
            self._thread.join(0.05)
