"""GPUs that compute nothing, lose their memory or are reset."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from OpenGL.error import GLError

from recorder import events
from recorder.convert import checked
from recorder.convert.choice import open_converter
from recorder.convert.reference import reference_of
from recorder.errors import CaptureError
from recorder.gl import passes, ring
from recorder.gl.driver import GL
from recorder.media.frame import Damage, Frame
from recorder.media.geometry import Rect, Size
from recorder.system.logs import Warnings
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
        target = self.converter._gpu._passes._target
        GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, target.framebuffer)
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


def test_a_working_gpu_is_never_doubted(story, monkeypatch):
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
