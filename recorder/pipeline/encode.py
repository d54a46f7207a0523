"""The encode thread: takes each converted picture, encodes it, and passes the packets on."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

from recorder.encode.base import Encoder
from recorder.media.frame import NO_DAMAGE, FrameInfo, Picture
from recorder.media.packet import Annotation
from recorder.outputs.table import Outputs
from recorder.system.liveness import Progress, Watchdog

# A seek decodes every frame since the keyframe before it, so the GOP is counted in frames.
# Keyframes by the clock alone would be most of a still screen's bytes.
_GOP_FRAMES = 600
_FILL_SECONDS = 1.0  # the most that repeating frames may take at one gap
_LOAD_WINDOW = 1.0
_OVERLOADED = 0.9  # of a core


class EncodeLoop:
    def __init__(
        self,
        pictures: Iterator[Picture],
        encoder: Encoder,
        outputs: Outputs,
        watchdog: Watchdog,
        fail: Callable[[Exception], None],
    ) -> None:
        self.unfilled = 0  # repeats that a constant rate needed and the encoder had no time for
        self._pictures, self._encoder, self._outputs = pictures, encoder, outputs
        self._watchdog, self._fail = watchdog, fail
        self._tick_seconds = float(encoder.settings.time_base)
        self._previous: Picture | None = None
        self._since_keyframe = _GOP_FRAMES
        self._window_start, self._window_cpu = time.monotonic(), 0.0
        self._lock = threading.Lock()  # guards the two fields below
        self._annotations: deque[tuple[int, Annotation]] = deque()
        self._last_tick = -1
        self._thread = threading.Thread(target=self._run, name="encode", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def join(self) -> None:
        """Call it once the converter has been told to finish."""
        self._watchdog.join(self._thread)

    def annotate(self, annotation: Annotation, after_tick: int) -> None:
        """From any thread. The outputs get it once they have the frame at that tick."""
        with self._lock:
            self._annotations.append((after_tick, annotation))
            self._write_annotations()

    def _write_annotations(self) -> None:
        while self._annotations and self._annotations[0][0] <= self._last_tick:
            self._outputs.write(self._annotations.popleft()[1])

    def _run(self) -> None:
        try:
            with self._watchdog.watching(f"encoder {self._encoder.name}") as progress:
                for picture in self._pictures:
                    with progress:
                        if self._encoder.settings.constant_rate:
                            self._fill_before(picture, progress)
                        self._encode(picture)
                        del picture  # This frees the slot now, not when the next picture comes.
                        self._watch_load()
                with progress:
                    for packet in self._encoder.close():
                        self._outputs.write(packet)
        except Exception as error:
            self._fail(error)

    def _encode(self, picture: Picture) -> None:
        time = picture.tick * self._tick_seconds
        keyframe = self._since_keyframe >= _GOP_FRAMES or self._outputs.wants_keyframe(time)
        for packet in self._encoder.encode(picture, keyframe):
            self._since_keyframe = 1 if packet.keyframe else self._since_keyframe + 1
            self._outputs.write(packet._replace(info=picture.info))
        with self._lock:
            self._last_tick = picture.tick
            self._write_annotations()

    def _fill_before(self, picture: Picture, progress: Progress) -> None:
        """Repeats the last picture for the ticks that capture missed."""
        if self._previous:
            give_up = time.monotonic() + _FILL_SECONDS
            for tick in range(self._previous.tick + 1, picture.tick):
                if time.monotonic() > give_up:
                    self.unfilled += picture.tick - tick
                    break
                info = self._earlier(picture.info, picture.tick - tick)
                self._encode(Picture(self._previous.array, tick, NO_DAMAGE, info))
                progress.beat()
        self._previous = Picture(picture.array.copy(), picture.tick)

    def _earlier(self, info: FrameInfo | None, ticks: int) -> FrameInfo | None:
        seconds = ticks * self._tick_seconds
        return info and FrameInfo(info.wall - seconds, info.monotonic - seconds, info.size)

    def _watch_load(self) -> None:
        """Asks for more cores once this thread fills one by itself."""
        now = time.monotonic()
        if now - self._window_start >= _LOAD_WINDOW:
            cpu = time.thread_time()
            if cpu - self._window_cpu > _OVERLOADED * (now - self._window_start):
                self._encoder.add_threads()
            self._window_start, self._window_cpu = now, cpu
