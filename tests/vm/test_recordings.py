"""Whole recordings from dma-bufs: the default, the fallbacks, and the bytes that cross over."""

import os
import signal
import threading
from collections import deque
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from benchmarks.scenes import Player, Scene
from recorder.convert import gpu
from recorder.convert.gpu import GpuConverter
from recorder.gl import buffers as gl_buffers
from recorder.gl.egl import EglContext
from recorder.media.geometry import Size
from recorder.sources import compositor
from recorder.sources.wayland.buffers import MemoryBuffer
from rig import card
from rig.dmabuf import InProcess
from rig.patches import FORK_SERVER, patch
from rig.stage import Stage
from rig.video import Video, videos_in
from rig.wayland import SwayOnGpu

SIZE, FULL_HD = (384, 216), Size(1920, 1080)
MASK = "--mask=60x40+100+120"
AS_ON_A_GPU = """
from recorder.gl import driver
driver._SOFTWARE = ()
"""
NO_FENCE_ON_DEMAND = """
import pathlib
from recorder.system import drm
wait, flag = drm.wait_for_implicit_fence, pathlib.Path.home() / "hung"
drm.wait_for_implicit_fence = lambda *arguments: not flag.exists() and wait(*arguments)
"""


def is_masked(video):
    return all(shot.rgb[124:156, 104:156].max() < 8 for shot in video.shots)


@pytest.mark.own_daemon
def test_the_default_on_a_gpu_through_a_pause_a_fault_and_a_kill(log_in, user, client):
    stage = Stage(sway := log_in(SwayOnGpu(SIZE)), user, client)
    patch(user, AS_ON_A_GPU, "recorder.convert.trial")
    patch(user, NO_FENCE_ON_DEMAND, FORK_SERVER)
    user.start_daemon()
    assert "through dmabuf, because its first picture" in user.run("doctor").stdout

    started = stage.start("a.mp4", MASK)
    assert (started.capture, started.convert) == ("dmabuf", "gpu")
    stage.play([1, 2])
    client.pause()
    sway.show(99)
    sway.show(3)
    client.resume()
    stage.play([4])
    assert stage.status().capture == "dmabuf"
    Path("hung").touch()
    stage.play([5, 6])
    assert stage.status().capture == "memory"
    assert any("did not finish a frame" in note for note in stage.status().notes)
    Path("hung").unlink()
    video = stage.stop()
    assert video.numbers == [0, 1, 2, 3, 4, 5, 6] and is_masked(video)

    in_memory = stage.record("b.mp4", MASK, "--capture=memory", "--convert=cpu", "--duration=0.1")
    on_gpu = stage.record("c.mp4", MASK, "--duration=0.1")
    assert (in_memory.capture, on_gpu.capture) == ("memory", "dmabuf")
    assert np.abs(Video("b.mp4").last.luma.astype(int) - Video("c.mp4").last.luma).mean() < 0.1

    killed = stage.start("series", "--segment=2s", "--size=192x108", "--index")
    stage.play([7])
    stage.run_for(5)
    os.kill(killed.pid, signal.SIGKILL)
    assert stage.ended().capture == "dmabuf" and len(segments := videos_in("series")) >= 3
    assert card.read_counter(Video(segments[-2]).last.luma, scale=0.5) == 7


def test_pixels_that_come_late_are_noticed(log_in, on_gpu, monkeypatch):
    """With threads, llvmpipe says that a copy is ready while it is still drawing."""
    sway = log_in(SwayOnGpu((960, 540), threads=2))
    # The check at the start would refuse this compositor, and a driver may fail only later.
    monkeypatch.setattr(compositor, "_are_few", lambda _: True)
    screen = on_gpu(mask=MASK.removeprefix("--mask="))
    chance = np.random.default_rng(0)
    for _ in range(100):
        with sway.painter.at_once():
            sway.painter.put(noise := chance.integers(1, 256, (540, 960, 3), np.uint8))
        noise[120:160, 100:160] = 0
        screen.wait_for(noise)
        if screen.source.route == "memory":
            break
    assert screen.warnings.current() == [
        "capturing through memory: the compositor hands over its frames before they are drawn"
    ]


class Traffic:
    """Counts the bytes that OpenGL moves for us, and those that the compositor reads back."""

    def __init__(self, monkeypatch):
        self.bytes = 0
        self._count(monkeypatch, gl_buffers, "glReadPixels", lambda x, y, w, h, *_: 4 * w * h)
        self._count(monkeypatch, gpu, "glTexSubImage2D", lambda _, __, x, y, w, h, *___: 4 * w * h)
        self._count(monkeypatch, MemoryBuffer, "take", self._overwritten)

    def _count(self, monkeypatch, owner, name, size):
        real = getattr(owner, name)

        def counted(*arguments):
            self.bytes += size(*arguments)
            return real(*arguments)

        monkeypatch.setattr(owner, name, counted)

    def _overwritten(self, buffer, _):
        """Spoils the unused byte of each pixel, to see which of them the next copy writes."""
        unused = np.frombuffer(buffer._packed.base, np.uint8)[3::4]
        written = np.count_nonzero(unused != 7)
        unused[:] = 7
        return 4 * written


class Worker:
    """The GPU's converter, with a thread that takes its pictures as the encode thread does."""

    def __init__(self, size):
        self._converter = GpuConverter(size, EglContext.beside_current())
        self._thread = threading.Thread(target=lambda: deque(self._converter.pictures(), 0))
        self._thread.start()

    def convert(self, frame):
        assert self._converter.reserve(100)
        self._converter.submit(frame, 0)

    def close(self):
        self._converter.finish()
        self._thread.join()
        self._converter.close()


def test_the_bytes_between_gpu_and_cpu(log_in, on_gpu, monkeypatch, capsys):
    """Each sixth change of the desk scene is drawn, captured and converted before the next."""

    def cost_of(changes):
        traffic.bytes = 0
        for change in changes:
            change()
            screen.follow_until(lambda: screen.feed.frame.damage)
            worker.convert(screen.feed.frame)
        screen.look_again()
        return traffic.bytes

    def fill(shade):
        with sway.painter.at_once():
            sway.painter.put(np.full((*FULL_HD[::-1], 3), shade))

    sway, traffic, scene = (
        log_in(SwayOnGpu(FULL_HD, draw=False)),
        Traffic(monkeypatch),
        Scene("desk", FULL_HD, 5),
    )
    desk, full = {}, {}
    for route in ("memory", "dmabuf"):
        player = Player(scene, [sway.painter])
        with closing(InProcess()) as screen, closing(Worker(FULL_HD)) as worker:
            if route == "dmabuf":
                screen.move_to_gpu()
            for _ in range(3):  # Each slot's first picture is a whole one.
                worker.convert(screen.feed.frame)
                screen.feed.mark_used()
            desk[route] = cost_of(partial(player.draw, step) for step in scene.steps[1::6])
            full[route] = (
                cost_of(partial(fill, shade) for shade in (10, 20)) / 2 / FULL_HD.rect.area
            )
            assert screen.source.route == route
    with capsys.disabled():
        print(f"\nbytes on the desk scene: {desk}; a pixel on a full change: {full}")
    assert desk["dmabuf"] <= desk["memory"] / 5 and full["dmabuf"] <= 1.6
