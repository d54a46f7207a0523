"""Chooses between the GPU and the CPU."""

import logging
from collections.abc import Callable
from functools import partial

from recorder import events
from recorder.convert import contexts
from recorder.convert.base import Converter
from recorder.convert.cpu import CpuConverter
from recorder.convert.verdict import forget, verdict_for
from recorder.errors import CaptureError
from recorder.media.geometry import Size
from recorder.system.gpus import usable_gpus
from recorder.system.logs import Warnings

_Opener = Callable[[str], tuple[Converter, str]]
log = logging.getLogger(__name__)


def _open_route(
    size: Size, x_display: str | None, warnings: Warnings, emit: events.Emit, route: str
) -> tuple[Converter, str]:
    """Opens a GPU converter through GLX or EGL. Returns it, and the renderer's name."""
    context = contexts.open_contexts(route, x_display)
    from recorder.convert.checked import CheckedConverter
    from recorder.convert.gpu import GpuConverter
    from recorder.gl.driver import Driver

    def report(event: events.Event) -> None:
        if isinstance(event, events.ConverterChanged):
            warnings.add(f"converting on the CPU: {event.cause}")
        emit(event)

    driver = Driver.current()
    converter = CheckedConverter(size, GpuConverter(size, context), report)
    log.info("OpenGL: %s, version %d.%d, through %s", driver.renderer, *driver.version, route)
    if driver.software:
        warnings.add(f"OpenGL runs in software ({driver.renderer}): --convert cpu is cheaper")
    return converter, driver.renderer


def _open_proven(open_route: _Opener, x_display: str | None) -> Converter:
    verdict = verdict_for(x_display)
    if not verdict.route:
        raise CaptureError(verdict.detail)
    try:
        converter, renderer = open_route(verdict.route)
        if renderer != verdict.detail:  # Another server has taken that display's number.
            raise CaptureError(f"the display's OpenGL has changed to {renderer}")
    except CaptureError:
        forget(x_display)
        raise
    return converter


def _open_any(open_route: _Opener, x_display: str | None, warnings: Warnings) -> Converter:
    proven = verdict_for(x_display).route if usable_gpus() else None
    failures = []
    for route in sorted(contexts.routes(x_display), key=lambda route: route != proven):
        try:
            converter, _ = open_route(route)
        except CaptureError as error:
            log.info("OpenGL: passed over: %s", error)
            failures.append(str(error))
            continue
        if x_display and route == contexts.EGL:
            warnings.add("the display has no usable GLX, so frames are converted through EGL")
        return converter
    raise CaptureError(f"{'; '.join(dict.fromkeys(failures))}; use --convert cpu")


def open_converter(
    choice: str,
    format: str,
    size: Size,
    x_display: str | None,
    warnings: Warnings,
    emit: events.Emit = lambda _: None,
) -> Converter:
    """Opens the converter for a `choice` of auto, gpu or cpu. The encoder takes `format`."""
    converter: Converter | None = None
    why, open_route = "it was asked for", partial(_open_route, size, x_display, warnings, emit)
    if format != "nv12":
        why = "the encoder takes RGB"
    elif choice == "gpu":
        converter = _open_any(open_route, x_display, warnings)
    elif choice == "auto" and not usable_gpus():
        why = "there is no GPU device"
    elif choice == "auto":
        try:
            converter, why = _open_proven(open_route, x_display), "it passes the test"
        except CaptureError as error:
            warnings.add(f"converting on the CPU: {error}")
            why = "OpenGL failed"
    converter = converter or CpuConverter(size, format)
    log.info("converter: %s, because %s", converter.kind, why)
    return converter


def gpu_obstacle(x_display: str | None) -> str | None:
    """Returns why frames should not stay on the GPU by default, or None if it has proven itself."""
    return None if usable_gpus() and verdict_for(x_display).route else "no GPU has passed the test"
