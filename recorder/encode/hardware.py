"""FFmpeg's encoders for GPUs."""

import contextlib
import logging
import os
import re
from collections.abc import Iterator

import av
import av.logging
import numpy as np
from av.codec.hwaccel import HWAccel

from recorder.encode import nal
from recorder.encode.base import EncoderSettings
from recorder.encode.ffmpeg import SEE_DOCTOR, FFmpegEncoder, Tuning
from recorder.errors import OutputError
from recorder.media.frame import Picture
from recorder.media.packet import Packet
from recorder.system.gpus import NVIDIA, Gpu, usable_gpus

_DRIVER_NEEDED = re.compile(r"minimum required Nvidia driver for nvenc is (.+)")
_GREY = 128

log = logging.getLogger(__name__)


@contextlib.contextmanager
def _ffmpeg_errors() -> Iterator[list[tuple[int, str, str]]]:
    """Captures FFmpeg's errors, even in a program that has left FFmpeg's log off."""
    level = av.logging.get_level()
    av.logging.set_level(av.logging.ERROR if level is None else level)
    try:
        with av.logging.Capture() as lines:
            yield lines
    finally:
        av.logging.set_level(level)


class HardwareEncoder(FFmpegEncoder):
    """An FFmpeg encoder that runs on a GPU."""

    _remedy = f"check its GPU and driver, or leave out --encoder; {SEE_DOCTOR}"

    def __init__(self, name: str, settings: EncoderSettings, tuning: Tuning) -> None:
        with _ffmpeg_errors() as lines:
            try:
                super().__init__(name, settings, tuning, threads=1)
            except OutputError:
                said = "".join(line[-1] for line in lines)
                log.info("FFmpeg says of %s: %s", name, said.strip())
                if needed := _DRIVER_NEEDED.search(said):
                    message = f"NVIDIA's driver is too old for {name}, which needs {needed[1]}"
                    raise OutputError(message) from None
                raise
        if not self.track.header:
            self.track = self.track._replace(header=self._header_from_a_keyframe())

    def _header_from_a_keyframe(self) -> bytes:
        """Gets the header, which a file needs first, from a driver that waits for a frame."""
        width, height = self.settings.size
        blank = Picture(np.full((height * 3 // 2, width), _GREY, np.uint8), -1)
        with contextlib.suppress(av.FFmpegError):
            for packet in self._context.encode(self._frame(blank, keyframe=True)):
                if packet.has_sidedata("new_extradata"):
                    return bytes(memoryview(packet.get_sidedata("new_extradata")))
                if header := nal.parameter_sets_in(bytes(packet), self.track.codec):
                    return header
        self.close()
        raise OutputError(f"encoder {self.name} gives no header")

    def close(self) -> list[Packet]:
        """Ends the session now and not at a collection, since a driver allows only a few."""
        del self._context  # It holds no frames, and asking a failed one for them can crash.
        return []


def may_have_vaapi(gpu: Gpu) -> bool:
    return gpu.has_render_node and gpu.vendor != NVIDIA


class VaapiEncoder(HardwareEncoder):
    """A hardware encoder that reaches its GPU through VAAPI."""

    def _create(self, name: str) -> av.CodecContext:
        nodes = (gpu.node for gpu in usable_gpus() if may_have_vaapi(gpu))
        device = next(nodes, os.environ.get("DISPLAY"))  # libva can reach a GPU through X too.
        return av.CodecContext.create(name, "w", hwaccel=HWAccel("vaapi", device))

    def _input_format(self, context: av.VideoCodecContext) -> str:
        return "nv12"  # PyAV uploads it.
