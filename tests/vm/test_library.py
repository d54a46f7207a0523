"""`recorder.gl` with real dma-bufs, and the kernel's fences."""

import fcntl
import mmap
import os
import socket
import struct
import subprocess
from contextlib import closing

import numpy as np
import pytest

import recorder
from recorder.gl import DmaBuf, FrameSender, Plane, Readback, SharedTexture, receive_frames, udmabuf
from recorder.gl.driver import GL, Driver
from recorder.media.geometry import Size
from recorder.sources.wayland import gbm
from recorder.system import drm
from recorder.tools.bench import Bench
from rig import card
from rig.dmabuf import held_resources
from rig.opengl import drawn_from
from rig.video import Video

SIZE = Size(70, 38)
PICTURE = np.random.default_rng(1).integers(0, 256, (*SIZE[::-1], 4), np.uint8)
PRIME_FD_TO_HANDLE, VGEM_FENCE_ATTACH, VGEM_FENCE_SIGNAL = 0xC00C642E, 0xC0106441, 0x40086442
SYNCOBJ_CREATE, SYNCOBJ_HANDLE_TO_FD = 0xC00864BF, 0xC01064C1


@pytest.fixture(autouse=True)
def as_on_amdgpu(monkeypatch):
    """llvmpipe can pin shared memory, which would leave the udmabuf unused."""
    monkeypatch.setattr(Driver, "pinned_memory", False)


def read(ring, **source):
    ring.trigger(**source)
    with ring.take(None) as frame:
        return frame.array.copy()


@pytest.fixture
def on_the_device():
    """A dma-buf of the GPU's own, which shows PICTURE."""
    dmabuf = gbm.allocate(os.stat("/dev/dri/renderD128").st_rdev, SIZE, "XR24", [0])
    fd, stride, _ = dmabuf.planes[0]
    with mmap.mmap(fd, stride * SIZE.height) as memory:
        for y, row in enumerate(PICTURE[..., [2, 1, 0, 3]]):
            memory[y * stride : y * stride + row.size] = row.tobytes()
    yield dmabuf
    gbm.close_dmabuf(dmabuf)


def test_a_trigger_takes_a_dmabuf(context, on_the_device):
    with Readback(SIZE) as ring:
        assert (read(ring, dmabuf=on_the_device)[..., :3] == PICTURE[..., :3]).all()
        before = held_resources()
        flipped = read(ring, dmabuf=on_the_device, top_down=False)
        assert (flipped[::-1, :, :3] == PICTURE[..., :3]).all() and held_resources() == before
        for wrong in ({"modifier": 1 << 56 | 2}, {"format": "nope"}, {"planes": [Plane(999, 4)]}):
            with pytest.raises(recorder.CaptureError, match="cannot be imported"):
                ring.trigger(dmabuf=on_the_device._replace(**wrong))


def test_a_shared_texture_is_a_dmabuf(context):
    with SharedTexture(SIZE, dmabuf=True) as texture, Readback(SIZE) as ring:
        assert isinstance(texture.dmabuf, DmaBuf) and not texture.copies
        theirs = np.frombuffer(mmap.mmap(texture.fd, 0), np.uint8)[: texture.stride * SIZE.height]
        for picture in (PICTURE, ~PICTURE):
            theirs.reshape(SIZE.height, -1, 4)[:, : SIZE.width] = picture
            texture.upload()
            assert (read(ring, texture=texture.texture, top_down=True) == picture).all()
            assert (read(ring, dmabuf=texture.dmabuf) == picture).all()


def test_a_glrecorder_takes_a_dmabuf(context, user):
    size = (320, 180)
    with (
        SharedTexture(size, dmabuf=True) as shared,
        recorder.GLRecorder("a.mp4", size=size) as video,
    ):
        for number in range(3):
            shared.array[..., :3] = card.picture(*size, number)
            shared.upload()
            video.capture(time=number / 10, dmabuf=shared.dmabuf)
            GL.glFinish()
    assert Video("a.mp4").numbers == [0, 1, 2]


@pytest.mark.parametrize("format", ["rgba", "nv12"])
def test_the_shared_method_draws_into_a_udmabuf(context, format):
    before = held_resources()
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with ours, theirs, Readback(SIZE, format, method="shared") as ring:
        assert ring.is_udmabuf and not ring.copies
        sender, expected = FrameSender(ring, ours), []
        for picture in (PICTURE, ~PICTURE, PICTURE[::-1]):
            with closing(drawn_from(picture)), Readback(SIZE, format) as plain:
                expected.append(read(plain))
                ring.trigger()
        sender.close()
        assert np.array_equal([frame.array.copy() for frame in receive_frames(theirs)], expected)
    GL.glFinish()
    assert held_resources()[2] == before[2]


def test_a_udmabuf_that_the_driver_misreads_is_not_used(context, monkeypatch):
    def misread(dmabuf, real=udmabuf.texture_of_dmabuf):
        return real(dmabuf._replace(format="AR24"))

    monkeypatch.setattr(udmabuf, "texture_of_dmabuf", misread)
    with closing(drawn_from(PICTURE)), Readback(SIZE, method="shared") as ring:
        assert ring.copies and (read(ring) == PICTURE).all()


def test_the_bench_has_rows_for_dmabufs():
    names = {row["what"] for row in Bench(0.01).rows((Size(64, 32),))}
    assert {"shared, udmabuf", "upload by dma-buf"} <= names
    assert any(name.startswith("pbo, from a dma-buf") for name in names)


def call(device, request, layout, *values):
    return struct.unpack(layout, fcntl.ioctl(device, request, struct.pack(layout, *values)))


def test_an_implicit_fence_is_waited_for(on_the_device):
    """The kernel's vgem can put a fence on a dma-buf, as a GPU does while it draws."""
    subprocess.run(["modprobe", "vgem"], check=True)
    fd = on_the_device.planes[0].fd
    with open("/dev/dri/card1", "rb") as vgem:
        handle, *_ = call(vgem, PRIME_FD_TO_HANDLE, "IIi", 0, 0, fd)
        *_, fence, _ = call(vgem, VGEM_FENCE_ATTACH, "IIII", handle, 1, 0, 0)
        assert not drm.wait_for_implicit_fence(fd, 0.05)
        call(vgem, VGEM_FENCE_SIGNAL, "II", fence, 0)
        assert drm.wait_for_implicit_fence(fd, 5)


def test_an_explicit_fence_is_waited_for():
    with open("/dev/dri/renderD128", "rb") as device:
        handle, _ = call(device, SYNCOBJ_CREATE, "II", 0, 0)
        _, _, timeline, _ = call(device, SYNCOBJ_HANDLE_TO_FD, "IIiI", handle, 0, -1, 0)
    first, second = drm.SyncPoint(timeline, 1), drm.SyncPoint(timeline, 2)
    assert drm.has_explicit_fences() and not first.wait(0.05)
    first.signal()
    assert first.wait(5) and not second.wait(0.05)
    os.close(timeline)
