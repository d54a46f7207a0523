"""What works on this machine, and how to mend the rest."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from fractions import Fraction

import av

from recorder import _native
from recorder.audio.pulse import list_devices
from recorder.config import layers, paths
from recorder.config.formats import CODECS, VIDEO_CODECS
from recorder.config.options import Options
from recorder.config.resolve import checked_login_names
from recorder.config.spec import Route, SourceSpec
from recorder.convert.choice import gpu_obstacle
from recorder.convert.contexts import open_contexts
from recorder.convert.verdict import fresh_verdict
from recorder.encode.base import EncoderSettings
from recorder.encode.hardware import may_have_vaapi
from recorder.encode.table import check_encoder, hardware_candidates
from recorder.errors import RecorderError
from recorder.media.frame import PixelsNeeded
from recorder.media.geometry import Size
from recorder.results import Check
from recorder.sources.base import CancelToken
from recorder.sources.choice import choose_route, needs_portal, open_source
from recorder.system.drm import has_explicit_fences, has_implicit_fences
from recorder.system.gpus import spared_gpus, usable_gpus
from recorder.system.logs import Warnings
from recorder.version import __version__

_GET_VAAPI = (
    "take av from conda-forge, or with FFmpeg 8's development packages: "
    "pip install --force-reinstall --no-binary av av"
)


def versions() -> str:
    """Returns the versions that a bug report needs to name."""
    return (
        f"recorderd {__version__}, Python {sys.version.split()[0]}, PyAV {av.__version__}, "
        f"FFmpeg {av.ffmpeg_version_info}, {os.uname().machine} with {_native.KERNELS} kernels"
    )


def _route_through_portal(asked: Route | None) -> str:
    if asked is Route.MEMORY:
        return "through memory, because it was asked for"
    if not (has_implicit_fences() or has_explicit_fences()):
        return "through memory, because the driver does not say when a frame is drawn"
    return "through dmabuf, if the portal offers that and it passes a check when a recording starts"


class _Doctor:
    def __init__(self, source: SourceSpec) -> None:
        self._source = source
        self._x_display: str | None = None
        self._has_display = self._has_context = False

    def config(self) -> Iterator[Check]:
        Options.parse(layers.merged({}))
        checked_login_names()
        path = paths.config_file()
        yield Check("config", "ok", str(path) if path.exists() else f"no {path}: defaults apply")

    def sockets(self) -> Iterator[Check]:
        yield Check("sockets", "ok", str(paths.runtime_folder()))

    def display(self) -> Iterator[Check]:
        if needs_portal(self._source):
            yield from self._portal()
            return
        warnings = Warnings()
        with closing(open_source(self._source, warnings)) as source:
            self._x_display, self._has_display = source.x_display, True
        yield Check(
            "display", "ok", f"{source.description}, {source.canvas.size}, by {source.protocol}"
        )
        yield from (Check("display", "note", warning) for warning in warnings.current())

    def _portal(self) -> Iterator[Check]:
        """Checks the portal without asking the user anything."""
        from recorder.sources.portal.pipewire import load_libpipewire
        from recorder.sources.portal.session import Portal

        try:
            load_libpipewire()
        except RecorderError as error:
            yield Check("display", "fail", str(error))
        with closing(CancelToken()) as cancel, closing(Portal(cancel)) as portal:
            portal.require(window=False)
        self._has_display = True
        yield Check("display", "ok", "through the ScreenCast portal, which asks for consent once")

    def audio(self) -> Iterator[Check]:
        devices = list_devices(self._x_display == os.environ.get("DISPLAY"))
        defaults = (
            f"{role} is {devices.by_name.get(role, 'absent')}" for role in ("system", "mic")
        )
        yield Check("audio", "ok", f"{devices.server}; {', '.join(defaults)}")

    def opengl(self) -> Iterator[Check]:
        for gpu in spared_gpus():
            yield Check("opengl", "ok", f"{gpu.node} is a second GPU that sleeps, and is left so")
        verdict = fresh_verdict(self._x_display)
        if verdict.route:
            detail = f"--convert auto takes gpu: {verdict.detail} passes the test"
            yield Check("opengl", "ok", detail)
        else:
            is_usual = verdict.software_route and not usable_gpus()
            remedy = None if is_usual else "for a GPU: install its driver, libgl1 and libegl1"
            detail = f"--convert auto takes cpu: {verdict.detail}"
            yield Check("opengl", "ok" if is_usual else "note", detail, remedy)
        if not (route := verdict.route or verdict.software_route):
            return
        open_contexts(route, self._x_display)
        self._has_context = True
        from recorder.gl.buffers import calibrate
        from recorder.gl.driver import Driver

        driver = Driver.current()
        found = calibrate(driver, driver.persistent_mapping)
        mapping = "persistent" if driver.persistent_mapping else "map and unmap"
        timing = "asynchronous" if found.asynchronous else "synchronous"
        yield Check(
            "readback",
            "ok" if found.asynchronous else "note",
            f"PBOs ({mapping}) are {timing}: "
            f"a trigger blocks for {found.trigger_share:.0%} of a plain read",
        )
        use = "one native copy first" if found.copy_first else "the mapped pointer"
        yield Check(
            "readback",
            "ok",
            f"the encoder reads {use}: {found.mapped_read * 1e6:.0f} µs a MiB in place, "
            f"{found.copied_read * 1e6:.0f} µs with a copy",
        )

    def capture(self) -> Iterator[Check]:
        """Says which route a recording's frames take. It needs `display` and `opengl` first."""
        if not self._has_display:
            return
        asked = self._source.capture
        obstacle = gpu_obstacle(self._x_display) if self._has_context else "there is no OpenGL"
        if obstacle and not (asked and self._has_context):
            yield Check("capture", "ok", f"through memory, because {obstacle}")
        elif needs_portal(self._source):  # Trying it would ask the user for consent.
            yield Check("capture", "ok", _route_through_portal(asked))
        else:
            with closing(open_source(self._source, Warnings())) as source:
                try:
                    why = choose_route(source, asked, obstacle)
                    yield Check("capture", "ok", f"through {source.route}, because {why}")
                except PixelsNeeded as cause:
                    yield Check("capture", "note", f"through memory, because {cause}")

    def native(self) -> Iterator[Check]:
        verdict = "note" if _native.KERNELS == "plain" else "ok"
        yield Check("native", verdict, f"{_native.KERNELS} kernels")

    def encoders(self) -> Iterator[Check]:
        trial = EncoderSettings(Size(640, 360), Fraction(60), Fraction(1, 60), 20, "low")
        working = []
        for codec in VIDEO_CODECS:
            for name in (*hardware_candidates(codec), CODECS[codec][0]):
                try:
                    check_encoder(name, trial)
                    working.append(name)
                except RecorderError as error:
                    yield Check("encoders", "fail" if name == "libx264" else "note", str(error))
        yield Check("encoders", "ok", f"{', '.join(working)} (PyAV {av.__version__})")
        if any(map(may_have_vaapi, usable_gpus())) and "h264_vaapi" not in av.codecs_available:
            yield Check("encoders", "note", "this PyAV has no VAAPI, for Intel and AMD", _GET_VAAPI)

    def virtual(self) -> Iterator[Check]:
        if not (xvfb := shutil.which("Xvfb")):
            raise RecorderError("--virtual needs Xvfb")
        yield Check("virtual", "ok", xvfb)


def examine(source: SourceSpec) -> list[Check]:
    doctor = _Doctor(source)
    # Each with how bad its failure is, and the remedy where the error does not give one.
    examinations: list[tuple[Callable[[], Iterator[Check]], str, str | None]] = [
        (doctor.config, "fail", None),
        (doctor.sockets, "fail", None),
        (doctor.display, "fail", None),
        (doctor.opengl, "note", "for --convert gpu: sudo apt install libgl1 libegl1"),
        (doctor.capture, "note", None),
        (doctor.audio, "note", None),
        (doctor.native, "fail", None),
        (doctor.encoders, "fail", None),
        (doctor.virtual, "note", "sudo apt install xvfb"),
    ]
    checks: list[Check] = []
    for examination, verdict, remedy in examinations:
        try:
            checks.extend(examination())
        except RecorderError as error:
            checks.append(Check(examination.__name__, verdict, str(error), remedy))
    return checks
