"""The encode thread: takes each converted picture, encodes it, and passes the packets on."""

import threading
import time
from collections import deque
from collections.abc import Iterator

from recorder.media.frame import NO_DAMAGE, SAME_PIXELS, FrameInfo, Picture
from recorder.media.packet import Annotation
from recorder.outputs.table import Outputs
from recorder.pipeline.lanes import Lane
from recorder.pipeline.state import Lifecycle
from recorder.system.liveness import Progress

_FILL_SECONDS = 1.0  # the most that repeating frames may take at one gap
_LOAD_WINDOW = 1.0
_OVERLOADED = 0.9  # of a core


class EncodeLoop:
    """Runs the encode thread, and keeps annotations in order with the frames."""

    def __init__(
        self, pictures: Iterator[Picture], lanes: list[Lane], outputs: Outputs, lifecycle: Lifecycle
    ) -> None:
        self.unfilled = 0  # repeats that a constant rate needed and the encoder had no time for
        self._pictures, self._lanes, self._outputs = pictures, lanes, outputs
        self._encoder = encoder = lanes[0].encoder
        self._lifecycle = lifecycle
        self._tick_seconds = float(encoder.settings.time_base)
        self._last_info: FrameInfo | None = None
        self._previous = SAME_PIXELS  # Only a costly encoder needs a copy of the last picture.
        self._window_start, self._window_cpu = time.monotonic(), 0.0
        self._lock = threading.Condition()  # guards the two fields below
        self._annotations: deque[tuple[int, Annotation]] = deque()
        self._last_tick = -1
        self._thread = threading.Thread(target=self._run, name="encode", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def join(self) -> None:
        """Call it once the converter has been told to finish."""
        self._lifecycle.watchdog.join(self._thread)

    def annotate(self, annotation: Annotation, after_tick: int) -> None:
        """From any thread. The outputs get it once they have the frame at that tick."""
        with self._lock:
            self._annotations.append((after_tick, annotation))
            self._write_annotations()

    def wait_for(self, tick: int, timeout: float) -> None:
        """Until the outputs have the frame at that tick, and its annotations."""
        with self._lock:
            self._lock.wait_for(lambda: self._last_tick >= tick, timeout)

    def _write_annotations(self) -> None:
        while self._annotations and self._annotations[0][0] <= self._last_tick:
            self._outputs.write(self._annotations.popleft()[1])

    def _run(self) -> None:
        watching = self._lifecycle.watchdog.watching(f"encoder {self._encoder.name}")
        with self._lifecycle.ending_on_error(), watching as progress:
            for picture in self._pictures:
                with progress:
                    if self._encoder.settings.constant_rate:
                        self._encode_at_constant_rate(picture, progress)
                    else:
                        self._encode(picture)
                    del picture  # The GPU's slot is free once nothing refers to it.
                    self._watch_load()
            with progress:
                for lane in self._lanes:
                    lane.close()

    def _encode(self, picture: Picture) -> None:
        for lane in self._lanes:
            lane.encode(picture)
        with self._lock:
            self._last_tick, self._last_info = picture.tick, picture.info
            self._write_annotations()
            self._lock.notify_all()

    def _encode_at_constant_rate(self, picture: Picture, progress: Progress) -> None:
        self._fill_before(picture, progress)
        self._encode(picture)
        if all(lane.encoder.is_cheap for lane in self._lanes):
            self._previous = SAME_PIXELS
        elif self._previous is SAME_PIXELS or picture.damage != NO_DAMAGE:
            self._previous = picture.array.copy()

    def _fill_before(self, picture: Picture, progress: Progress) -> None:
        """Repeats the last picture for the ticks that have no frame."""
        give_up = time.monotonic() + _FILL_SECONDS
        for tick in range(self._last_tick + 1, picture.tick):
            if time.monotonic() > give_up:
                self.unfilled += picture.tick - tick
                break
            info = self._earlier(picture.info, picture.tick - tick)
            self._encode(Picture(self._previous, tick, NO_DAMAGE, info))
            progress.beat()

    def _earlier(self, info: FrameInfo | None, ticks: int) -> FrameInfo | None:
        if not info or info.monotonic is None:
            return None
        seconds = ticks * self._tick_seconds
        clocks, last = (info.wall - seconds, info.monotonic - seconds), self._last_info
        return FrameInfo(*clocks, info.size, source_size=last.source_size if last else None)

    def _watch_load(self) -> None:
        """Asks for more cores once this thread fills one by itself."""
        now = time.monotonic()
        if now - self._window_start >= _LOAD_WINDOW:
            cpu = time.thread_time()
            if cpu - self._window_cpu > _OVERLOADED * (now - self._window_start):
                for lane in self._lanes:
                    lane.encoder.add_threads()
            self._window_start, self._window_cpu = now, cpu
