"""GPUs that compute nothing, lose their memory, are reset, or sleep."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from OpenGL.error import GLError

from recorder import events
from recorder.convert import checked, verdict
from recorder.convert.choice import open_converter
from recorder.convert.reference import reference_of
from recorder.encode import table
from recorder.errors import CaptureError
from recorder.gl import passes, ring
from recorder.gl.driver import GL
from recorder.media.frame import Damage, Frame
from recorder.media.geometry import Rect, Size
from recorder.system import gpus
from recorder.system.logs import Warnings
from rig.patches import FORK_SERVER, patch
from rig.video import Video
from rig.waiting import until

SIZE = Size(128, 96)


class Story:
    """Small edits through the GPU path. Every picture that comes out is held against the truth."""

    def __init__(self, source_size):
        self.events, self.truth, self.right = [], [], {}
        self.converter = open_converter("gpu", "nv12", SIZE, None, Warnings(), self.events.append)
        self._chance = np.random.default_rng(3)
        self._pixels = self._chance.integers(0, 2**32, source_size[::-1], np.uint32)
        self._size = source_size
        self._worker = ThreadPoolExecutor(1).submit(self._collect)

    def _collect(self):
        for picture in self.converter.pictures():
            self.right[picture.tick] = self.truth[picture.tick].matches(picture.array)

    def edit(self, times=1):
        for _ in range(times):
            rect = Rect(8, 8, 16, 16)
            self._pixels[rect.slices] = self._chance.integers(0, 2**32, (16, 16), np.uint32)
            frame = Frame(self._pixels, self._size, Damage([rect]), 0)
            self.truth.append(reference_of(frame, SIZE))
            until(lambda: self.converter.reserve(0.01))
            self.converter.submit(frame, len(self.truth) - 1)

    def erase(self, rect):
        GL.glBindFramebuffer(
            GL.GL_DRAW_FRAMEBUFFER, self.converter._gpu._passes._target.framebuffer
        )
        GL.glEnable(GL.GL_SCISSOR_TEST)
        GL.glScissor(*rect)
        GL.glClear(GL.GL_COLOR_BUFFER_BIT)
        GL.glDisable(GL.GL_SCISSOR_TEST)

    def end(self):
        self.converter.finish()
        self._worker.result()
        self.converter.close()
        assert self.right[0] and self.right[len(self.truth) - 1]
        return [type(event) for event in self.events]


@pytest.fixture(params=[SIZE, Size(127, 95), Size(300, 100)], ids=str)
def story(request):
    return lambda: Story(request.param)


def test_a_sound_gpu_is_never_doubted(story, monkeypatch):
    monkeypatch.setattr(checked, "_SWEEP_INTERVAL", 0)
    (told := story()).edit(40)
    assert told.end() == [] and list(told.right.values()) == [True] * 40


def test_a_gpu_that_computes_nothing_writes_no_wrong_picture(story, monkeypatch):
    monkeypatch.setattr(passes, "draw_part", lambda _: None)
    (told := story()).edit(20)
    assert told.end() == [events.ConverterChanged] and told.converter.kind == "cpu"
    assert all(told.right.values()) and len(told.right) >= 16


def test_lost_memory_is_redrawn_once_and_then_the_cpu_goes_on(story):
    (told := story()).edit(5)
    for kind in ("gpu", "cpu"):
        told.erase(Rect(0, 0, 999, 999))
        told.edit(10)
        assert told.converter.kind == kind
    assert told.end() == [events.Redrawn, events.ConverterChanged] and all(told.right.values())


def test_a_last_picture_that_is_wrong_is_made_on_the_cpu(story):
    (told := story()).edit(5)
    told.erase(Rect(0, 0, 999, 999))
    told.edit()
    assert told.end() == [] and list(told.right.values()) == [True] * 6


def test_a_fault_far_from_any_change_is_found_by_the_sweep(story, monkeypatch):
    monkeypatch.setattr(checked, "_SWEEP_INTERVAL", 0)
    (told := story()).edit(5)
    told.erase(Rect(0, 60, 999, 32))
    for slot in told.converter._gpu._ring._slots:
        slot.stale.fill(1)
    told.edit(10)
    assert told.end() == [events.Redrawn]


@pytest.mark.parametrize(
    ("module", "name", "error"),
    [
        (passes, "draw_part", GLError(GL.GL_CONTEXT_LOST)),
        (ring, "wait_for_fence", GLError(GL.GL_CONTEXT_LOST)),
        (ring, "wait_for_fence", CaptureError("the GPU has hung")),
    ],
)
def test_a_reset_on_either_thread_leaves_it_to_the_cpu(story, monkeypatch, module, name, error):
    def fail(*_):
        raise error

    (told := story()).edit(5)
    until(lambda: len(told.right) == 5)
    monkeypatch.setattr(module, name, fail)
    told.edit(10)
    assert told.end() == [events.ConverterChanged] and all(told.right.values())
    assert told.events[0].cause in ("the GPU was reset", "the GPU has hung")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Makes up the files by which the kernel describes its GPUs."""
    monkeypatch.setattr(gpus, "ROOT", tmp_path)

    def add(node, vendor, state="active", device=None):
        device = tmp_path / (device or f"sys/class/drm/{os.path.basename(node)}/device")
        for path, text in {
            tmp_path / node: "",
            device / "vendor": vendor,
            device / "power/runtime_status": state,
        }.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")

    return add


def test_a_sleeping_second_gpu_is_left_asleep(machine, monkeypatch):
    monkeypatch.setattr("av.codecs_available", set(table.ENCODERS))
    card = "sys/bus/pci/drivers/nvidia/0000:01:00.0"
    machine("dev/nvidiactl", gpus.NVIDIA, "suspended", card)
    assert table.hardware_candidates("h264") == ["h264_nvenc"]  # It is the only one.

    machine("dev/dri/renderD128", gpus.INTEL)
    machine("dev/dri/renderD129", gpus.NVIDIA, "suspended")
    assert table.hardware_candidates("h264") == ["h264_vaapi", "h264_qsv"]
    assert [os.path.basename(gpu.node) for gpu in gpus.spared_gpus()] == ["renderD129", "nvidiactl"]

    machine("dev/nvidiactl", gpus.NVIDIA, "active", card)
    assert table.hardware_candidates("h264")[0] == "h264_nvenc"


def test_the_verdict_is_kept_until_the_devices_or_drivers_change(user, machine, monkeypatch):
    def warnings_of_auto():
        warnings = Warnings()
        assert open_converter("auto", "nv12", SIZE, None, warnings).kind == "cpu"
        return warnings.current()

    trials, fresh = [], verdict.fresh_verdict
    monkeypatch.setattr(verdict, "fresh_verdict", lambda it: trials.append(it) or fresh(it))
    machine("dev/dri/renderD128", gpus.INTEL)
    assert "OpenGL runs in software" in warnings_of_auto()[0]
    assert "OpenGL runs in software" in warnings_of_auto()[0] and len(trials) == 1
    machine("dev/dri/renderD129", "0x1002")
    warnings_of_auto()
    monkeypatch.setenv("MESA_DEBUG", "silent")
    warnings_of_auto()
    assert len(trials) == 3


RESET_ON_DEMAND = """
import pathlib, sys
from OpenGL.error import GLError
from recorder.gl import passes
from recorder.gl.driver import GL

draw, flag = passes.draw_part, pathlib.Path.home() / "reset"

def draw_part(rect):
    if flag.exists() and flag.read_text() == sys._getframe(1).f_globals["__name__"]:
        raise GLError(GL.GL_CONTEXT_LOST)
    draw(rect)

passes.draw_part = draw_part
"""


@pytest.mark.own_daemon
@pytest.mark.parametrize("noticed_in", ["sources.x11.texture", "gl.overlay", "gl.passes"])
def test_capture_to_a_texture_goes_on_through_memory(x11, noticed_in):
    patch(x11.user, RESET_ON_DEMAND, FORK_SERVER)
    x11.user.start_daemon()
    x11.desktop.move_pointer(400, 200)
    flags = "--convert=gpu", "--capture=texture", "--mask=100x100+500+200"
    assert not any("through memory" in note for note in x11.start("a.mp4", *flags).notes)
    told = x11.client.events(timeout=20)
    x11.play([1, 2])
    Path("reset").write_text(f"recorder.{noticed_in}")
    x11.play([3])
    assert next(told)["event"] == "converter_changed"
    x11.play([4, 5])
    x11.user.run("record", "plain.mp4", "--duration=0.1", flags[-1])
    video = x11.stop()
    assert video.numbers == [0, 1, 2, 3, 4, 5] and next(told)["event"] == "stopped"
    assert np.abs(video.last.rgb - Video("plain.mp4").last.rgb).max() < 30
