"""The encode thread: takes each converted picture, encodes it, and passes the packets on."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

from recorder.encode.base import Encoder
from recorder.media.frame import NO_DAMAGE, Bytes, FrameInfo, Picture
from recorder.media.geometry import Size
from recorder.media.packet import Annotation, Packet
from recorder.outputs.table import Outputs
from recorder.system.liveness import Progress, Watchdog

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
        self._source_size: Size | None = None  # of the last picture
        self._previous: Bytes | None = None  # only for an encoder that cannot repeat without it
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
        self._watchdog.join(self._thread)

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
        try:
            with self._watchdog.watching(f"encoder {self._encoder.name}") as progress:
                for picture in self._pictures:
                    with progress:
                        if self._encoder.settings.constant_rate:
                            self._encode_at_constant_rate(picture, progress)
                        else:
                            self._encode(picture)
                        del picture  # This frees the slot now, not when the next picture comes.
                        self._watch_load()
                with progress:
                    for packet in self._encoder.close():
                        self._outputs.write(packet)
        except Exception as error:
            self._fail(error)

    def _wanted_keyframes(self, tick: int) -> list[bool]:
        return [lane.wants_keyframe(tick * self._tick_seconds) for lane in self._outputs.lanes]

    def _encode(self, picture: Picture) -> None:
        packets = self._encoder.encode_lanes(picture, self._wanted_keyframes(picture.tick))
        self._pass_on(packets, picture.tick, picture.info)

    def _pass_on(self, by_lane: list[list[Packet]], tick: int, info: FrameInfo | None) -> None:
        self._source_size = info.source_size if info else None
        for lane, packets in zip(self._outputs.lanes, by_lane, strict=True):
            for packet in packets:
                lane.write(packet if packet.info else packet._replace(info=info))
        with self._lock:
            self._last_tick = tick
            self._write_annotations()
            self._lock.notify_all()

    def _encode_at_constant_rate(self, picture: Picture, progress: Progress) -> None:
        self._fill_before(picture, progress)
        self._encode(picture)
        if self._encoder.repeats_alone:
            self._previous = None
        elif self._previous is None or picture.damage != NO_DAMAGE:
            self._previous = picture.array.copy()

    def _fill_before(self, picture: Picture, progress: Progress) -> None:
        """Repeats the last picture for the ticks that have no frame."""
        give_up = time.monotonic() + _FILL_SECONDS
        for tick in range(self._last_tick + 1, picture.tick):
            if time.monotonic() > give_up:
                self.unfilled += picture.tick - tick
                break
            info = self._earlier(picture.info, picture.tick - tick)
            if self._encoder.repeats_alone:
                self._pass_on(self._encoder.repeat(tick, self._wanted_keyframes(tick)), tick, info)
            else:
                assert self._previous is not None
                self._encode(Picture(self._previous, tick, NO_DAMAGE, info))
            progress.beat()

    def _earlier(self, info: FrameInfo | None, ticks: int) -> FrameInfo | None:
        if not info or info.monotonic is None:
            return None
        seconds = ticks * self._tick_seconds
        clocks = info.wall - seconds, info.monotonic - seconds
        return FrameInfo(*clocks, info.size, source_size=self._source_size)

    def _watch_load(self) -> None:
        """Asks for more cores once this thread fills one by itself."""
        now = time.monotonic()
        if now - self._window_start >= _LOAD_WINDOW:
            cpu = time.thread_time()
            if cpu - self._window_cpu > _OVERLOADED * (now - self._window_start):
                self._encoder.add_threads()
            self._window_start, self._window_cpu = now, cpu
