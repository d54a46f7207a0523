"""A process that tries each route to OpenGL, and prints what it finds.

A driver can never be unloaded, and may crash. So those that are rejected are loaded only here.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np

from recorder.convert.contexts import open_contexts, routes
from recorder.convert.reference import reference_of
from recorder.convert.verdict import Verdict
from recorder.errors import CaptureError
from recorder.media.frame import Damage, Frame
from recorder.media.geometry import Size
from recorder.system.gpus import prepare_drivers

_SIZE = Size(256, 64)


def _try_route(route: str, x_display: str | None) -> Verdict:
    from recorder.convert.gpu import GpuConverter
    from recorder.gl.driver import Driver

    context = open_contexts(route, x_display)
    driver = Driver.current()
    if driver.software:
        context.release()
        return Verdict(None, f"OpenGL runs in software ({driver.renderer})", route)
    converter = GpuConverter(_SIZE, context)
    noise = np.random.default_rng(0).integers(0, 2**32, _SIZE[::-1], np.uint32)
    frame = Frame(noise, _SIZE, Damage([_SIZE.rect]), 0)
    converter.reserve()
    converter.submit(frame, 0)
    converter.finish()
    expected = reference_of(frame, _SIZE)
    with ThreadPoolExecutor(1) as worker:
        results = worker.submit(
            lambda: [expected.matches(one.array) for one in converter.pictures()]
        )
    if results.result() != [True]:
        context.release()
        raise CaptureError(f"{driver.renderer} computes a wrong picture")
    return Verdict(route, driver.renderer)


def _try_each(x_display: str | None) -> Verdict:
    prepare_drivers()
    failures, software_route = [], None
    for route in routes(x_display):
        try:
            verdict = _try_route(route, x_display)
        except CaptureError as error:
            verdict = Verdict(None, str(error))
        if verdict.route:
            return verdict
        failures.append(verdict.detail)
        software_route = software_route or verdict.software_route
    return Verdict(None, "; ".join(dict.fromkeys(failures)), software_route)


if __name__ == "__main__":
    print(msgspec.json.encode(_try_each(sys.argv[1] or None)).decode(), flush=True)
    os._exit(0)  # Some drivers crash as they shut down.
