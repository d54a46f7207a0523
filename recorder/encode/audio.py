"""One audio encoder: stereo samples in, packets out."""

from typing import cast

import av
import numpy as np
from av.codec.context import Flags

from recorder.media.packet import AUDIO_TIME_BASE, SAMPLE_RATE, AudioTrack, Packet, Samples

_OPUS_PRE_SKIP = slice(10, 12)
_OPTIONS = {
    # This quality gives about 160 kbit/s. Aiming at a set rate costs three times as much, and the
    # "fast" coder distorts loud tones.
    "aac": {"flags": "+qscale", "global_quality": "118", "aac_pns": "0", "aac_is": "0"},
    "libopus": {"b": "128k", "compression_level": "5"},
}


class AudioEncoder:
    """Encodes one track as AAC or Opus, and takes any number of samples at a time."""

    def __init__(
        self, name: str, number: int, title: str, bit_rate: int | None = None, mono: bool = False
    ) -> None:
        """Opens the encoder for track `number`. A `bit_rate` replaces the usual quality."""
        self._number, self._layout = number, "mono" if mono else "stereo"
        self._planar = name == "aac"
        self._format = "fltp" if self._planar else "flt"
        self._context = context = cast(av.AudioCodecContext, av.CodecContext.create(name, "w"))
        context.options = {"b": str(bit_rate)} if bit_rate else dict(_OPTIONS[name])
        context.sample_rate, context.layout, context.format = (
            SAMPLE_RATE,
            self._layout,
            self._format,
        )
        context.time_base = AUDIO_TIME_BASE
        context.flags |= Flags.global_header
        context.open()
        self._frame_size = context.frame_size
        # Opus names its priming in its header. AAC's is one packet.
        priming = int.from_bytes((context.extradata or b"")[_OPUS_PRE_SKIP], "little")
        self.track = AudioTrack(
            name, self._frame_size, priming or self._frame_size, title, self._layout
        )
        self._waiting: Samples = np.zeros((2, 0), np.float32)
        self._pts = 0

    def encode(self, samples: Samples) -> list[Packet]:
        waiting, size = np.concatenate([self._waiting, samples], axis=1), self._frame_size
        whole = waiting.shape[1] // size * size
        self._waiting = waiting[:, whole:]
        packets = []
        for start in range(0, whole, size):
            packets += self._encode(waiting[:, start : start + size])
        return packets

    def close(self) -> list[Packet]:
        packets = self._encode(self._waiting) if self._waiting.size else []
        return packets + self._packets(None)

    def _encode(self, samples: Samples) -> list[Packet]:
        if self._layout == "mono":
            samples = samples.mean(axis=0, keepdims=True)
        planes = np.ascontiguousarray(samples if self._planar else samples.T.reshape(1, -1))
        frame = av.AudioFrame.from_ndarray(planes, self._format, self._layout)
        frame.sample_rate, frame.time_base, frame.pts = SAMPLE_RATE, AUDIO_TIME_BASE, self._pts
        self._pts += samples.shape[1]
        return self._packets(frame)

    def _packets(self, frame: av.AudioFrame | None) -> list[Packet]:
        return [
            Packet(self._number, bytes(one), one.pts or 0, one.duration or 0, AUDIO_TIME_BASE, True)
            for one in self._context.encode(frame)
        ]
