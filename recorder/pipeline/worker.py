"""The worker thread: takes each converted picture, encodes it, and passes the packets on."""

import threading
import time
from collections.abc import Callable, Iterator

from recorder.encode.base import Encoder
from recorder.errors import OutputError
from recorder.media.frame import Picture
from recorder.outputs.table import Outputs

# A seek decodes every frame since the keyframe before it, so frames are what count. Keyframes
# by the clock alone would be most of a still screen's bytes.
_KEYFRAME_FRAMES = 600
HANG_SECONDS = 30.0
_FILL_SECONDS = 1.0  # the most that repeating frames may take at one gap
_LOAD_WINDOW = 1.0
_OVERLOADED = 0.9


class Worker:
    def __init__(
        self,
        pictures: Iterator[Picture],
        encoder: Encoder,
        outputs: Outputs,
        constant_rate: bool,
        on_error: Callable[[Exception], None],
    ) -> None:
        self.unfilled = 0  # repeats that a constant rate needed and the encoder had no time for
        self._pictures = pictures
        self._encoder = encoder
        self._tick = float(encoder.settings.time_base)
        self._outputs = outputs
        self._constant_rate = constant_rate
        self._on_error = on_error
        self._previous: Picture | None = None
        self._since_keyframe = _KEYFRAME_FRAMES
        self._window_start, self._window_cpu = time.monotonic(), 0.0
        self._thread = threading.Thread(target=self._run, name="worker", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def join(self) -> None:
        """After the converter has been told to finish."""
        self._thread.join(HANG_SECONDS)
        if self.alive:
            raise self.hung()

    def hung(self) -> OutputError:
        return OutputError(f"encoder {self._encoder.name} took no frame for {HANG_SECONDS:.0f} s")

    def _run(self) -> None:
        try:
            for picture in self._pictures:
                if self._constant_rate:
                    self._fill_before(picture)
                self._encode(picture)
                del picture  # frees the slot now, not when the next picture comes
                self._watch_load()
            for packet in self._encoder.close():
                self._outputs.write(packet)
        except Exception as error:
            self._on_error(error)

    def _encode(self, picture: Picture) -> None:
        time = picture.tick * self._tick
        keyframe = self._since_keyframe >= _KEYFRAME_FRAMES or self._outputs.wants_keyframe(time)
        for packet in self._encoder.encode(picture, keyframe):
            self._since_keyframe = 1 if packet.keyframe else self._since_keyframe + 1
            self._outputs.write(packet)

    def _fill_before(self, picture: Picture) -> None:
        """Repeat the last picture for the slots that capture missed."""
        if self._previous:
            give_up = time.monotonic() + _FILL_SECONDS
            for tick in range(self._previous.tick + 1, picture.tick):
                if time.monotonic() > give_up:
                    self.unfilled += picture.tick - tick
                    break
                self._encode(Picture(self._previous.array, tick, changed=[]))
        self._previous = Picture(picture.array.copy(), picture.tick)

    def _watch_load(self) -> None:
        """Ask for more cores once this thread fills one by itself."""
        now = time.monotonic()
        if now - self._window_start >= _LOAD_WINDOW:
            cpu = time.thread_time()
            if cpu - self._window_cpu > _OVERLOADED * (now - self._window_start):
                self._encoder.add_threads()
            self._window_start, self._window_cpu = now, cpu
