"""Reads one device, and says when each stretch of it was heard."""

import ctypes
import os
import time

import numpy as np

from recorder.audio import libpulse
from recorder.audio.server import AudioServer
from recorder.media.packet import SAMPLE_RATE, Samples

_BYTES_A_SECOND = SAMPLE_RATE * 2 * 4
_FRAGMENT_SECONDS = 0.025  # By the server's default, data would come two seconds late.
_OPERATION_RUNNING = 0


class Tap:
    """The server converts to our rate and to stereo, and may not move us to another device."""

    def __init__(self, server: AudioServer, device: str) -> None:
        self.device = device
        self._pa = pa = server.pa
        spec = libpulse.SampleSpec(libpulse.FLOAT32LE, SAMPLE_RATE, 2)
        self._stream = pa.stream_new(server.context, b"screen recording", spec, None)
        fragment = int(_FRAGMENT_SECONDS * _BYTES_A_SECOND)
        buffering = libpulse.BufferAttr(fragsize=fragment, maxlength=libpulse.SERVER_DEFAULT)
        flags = libpulse.DONT_MOVE | libpulse.ADJUST_LATENCY
        self._refused = not self._stream or pa.stream_connect_record(
            self._stream, os.fsencode(device), ctypes.byref(buffering), flags
        )
        self._timing_update: int | None = None
        self._linked: bytes | None = None

    @property
    def ready(self) -> bool:
        return (
            not self._refused and self._pa.stream_get_state(self._stream) == libpulse.STREAM_READY
        )

    @property
    def lost(self) -> bool:
        if self.ready:
            # Not `device` itself: PipeWire names the filter that it has put in front of one.
            linked = self._pa.stream_get_device_name(self._stream)
            self._linked = self._linked or linked
            return bool(linked != self._linked)
        return self._refused or self._pa.stream_get_state(self._stream) >= libpulse.STREAM_FAILED

    def read(self) -> tuple[Samples, float] | None:
        """Returns what the last `pump` brought, and the monotonic time of its first sample."""
        pa = self._pa
        if not self.ready or (
            self._timing_update
            and pa.operation_get_state(self._timing_update) == _OPERATION_RUNNING
        ):
            return None
        heard = None
        if self._timing_update:
            pa.operation_unref(self._timing_update)
            clock = self._clock_of_next_sample()
            if (data := self._drain()) and clock is not None:
                heard = np.nan_to_num(np.frombuffer(data, "<f4")).reshape(-1, 2).T, clock
        self._timing_update = pa.stream_update_timing_info(self._stream, None, None)
        return heard

    def _clock_of_next_sample(self) -> float | None:
        """It uses the server's own timing, so it does not matter how late we come to read."""
        found = self._pa.stream_get_timing_info(self._stream)
        if not found or found.contents.read_index_corrupt or found.contents.write_index_corrupt:
            return None
        info = found.contents
        # A monitor has the sound before its sink plays it.
        wall = info.seconds + (info.microseconds - info.source_usec + info.sink_usec) / 1e6
        unread = (info.write_index - info.read_index) / _BYTES_A_SECOND
        return float(wall - time.time() + time.monotonic() - unread)

    def _drain(self) -> bytes:
        parts, address, length = [], ctypes.c_void_p(), ctypes.c_size_t()
        while self._pa.stream_peek(self._stream, address, length) == 0 and length.value:
            hole = not address.value
            parts.append(bytes(length.value) if hole else ctypes.string_at(address, length.value))
            self._pa.stream_drop(self._stream)
        return b"".join(parts)

    def close(self) -> None:
        if self._timing_update:
            self._pa.operation_unref(self._timing_update)
        if self._stream:
            self._pa.stream_disconnect(self._stream)
            self._pa.stream_unref(self._stream)
