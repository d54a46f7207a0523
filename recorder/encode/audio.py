"""One sound encoder: stereo samples in, packets out."""

from fractions import Fraction
from typing import cast

import av
import numpy as np

from recorder.encode.base import new_holder
from recorder.media.packet import SAMPLE_RATE, Packet, Samples, Track

_TIME_BASE = Fraction(1, SAMPLE_RATE)
_OPTIONS = {
    # By quality, about 160 kbit/s: seeking a set rate costs three times as much, and the "fast"
    # coder distorts loud tones.
    "aac": {"flags": "+qscale", "global_quality": "118", "aac_pns": "0", "aac_is": "0"},
    "libopus": {"b": "128k", "compression_level": "5"},
}


class SoundEncoder:
    def __init__(self, name: str, number: int, title: str | None) -> None:
        self._number = number
        self._planar = name == "aac"
        self._format = "fltp" if self._planar else "flt"
        holder = new_holder()
        stream = holder.add_stream(
            name, SAMPLE_RATE, dict(_OPTIONS[name]), layout="stereo", format=self._format
        )
        holder.start_encoding()
        self._context = context = cast(av.AudioStream, stream).codec_context
        self._frame_size = context.frame_size
        pre_skip = int.from_bytes((context.extradata or b"")[10:12], "little")  # in OpusHead
        self.track = Track(stream, _TIME_BASE, pre_skip or self._frame_size, title)
        self._waiting: Samples = np.zeros((2, 0), np.float32)
        self._pts = 0

    def encode(self, samples: Samples) -> list[Packet]:
        waiting, size = np.concatenate([self._waiting, samples], axis=1), self._frame_size
        whole = waiting.shape[1] // size * size
        self._waiting = waiting[:, whole:]
        return [p for at in range(0, whole, size) for p in self._encode(waiting[:, at : at + size])]

    def close(self) -> list[Packet]:
        return (self._encode(self._waiting) if self._waiting.size else []) + self._packets(None)

    def _encode(self, samples: Samples) -> list[Packet]:
        planes = np.ascontiguousarray(samples if self._planar else samples.T.reshape(1, -1))
        frame = av.AudioFrame.from_ndarray(planes, self._format, "stereo")
        frame.sample_rate, frame.time_base, frame.pts = SAMPLE_RATE, _TIME_BASE, self._pts
        self._pts += samples.shape[1]
        return self._packets(frame)

    def _packets(self, frame: av.AudioFrame | None) -> list[Packet]:
        return [
            Packet(self._number, bytes(one), one.pts or 0, one.duration or 0, _TIME_BASE, True)
            for one in self._context.encode(frame)
        ]
