"""Chooses between the GPU and the CPU."""

import logging
from glob import glob

from recorder.convert.base import Converter
from recorder.convert.cpu import CpuConverter
from recorder.errors import CaptureError
from recorder.media.geometry import Size
from recorder.system.logs import Warnings

log = logging.getLogger(__name__)


def has_gpu_device() -> bool:
    """This is asked first, since loading a software OpenGL only to reject it would cost 100 MB."""
    return any(map(glob, ("/dev/dri/renderD*", "/dev/nvidiactl", "/dev/dxg")))


def _open_gpu(size: Size, x_display: str | None, forced: bool, warnings: Warnings) -> Converter:
    from recorder.convert.contexts import open_contexts
    from recorder.convert.gpu import GpuConverter

    return GpuConverter(size, open_contexts(x_display, has_gpu_device(), forced, warnings))


def open_converter(
    choice: str, format: str, size: Size, x_display: str | None, warnings: Warnings
) -> Converter:
    """`choice` is auto, gpu or cpu. `format` is what the encoder takes."""
    if format != "nv12":
        why = "the encoder takes RGB"
    elif choice == "cpu":
        why = "it was asked for"
    elif choice == "auto" and not has_gpu_device():
        why = "there is no GPU device"
    else:
        try:
            converter = _open_gpu(size, x_display, choice == "gpu", warnings)
        except CaptureError as error:
            if choice == "gpu":
                raise CaptureError(f"{error}; use --convert cpu") from None
            warnings.add(f"converting on the CPU: {error}")
            why = "OpenGL failed"
        else:
            why = "it was asked for" if choice == "gpu" else "OpenGL runs on hardware"
            log.info("converter: gpu, because %s", why)
            return converter
    log.info("converter: cpu, because %s", why)
    return CpuConverter(size, format)
