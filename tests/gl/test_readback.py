"""`recorder.gl`: one suite for every method, in every kind of context."""

import ctypes
import gc
import mmap
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from OpenGL import EGL, GL

import recorder
from recorder.gl import (
    FrameSender,
    Readback,
    RingFull,
    SharedTexture,
    receive_frames,
    shared_context,
)
from recorder.gl.driver import Driver, integers
from recorder.gl.egl import EglContext
from recorder.gl.surface import Storage, Surface
from recorder.media.geometry import Size
from rig.manual import CHECKOUT
from rig.opengl import drawn_from, zink
from rig.video import luma_of

SIZE = Size(70, 38)
PICTURE = np.random.default_rng(1).integers(0, 256, (*SIZE[::-1], 4), np.uint8)
METHODS = {
    "sync": {"method": "sync"},
    "mapped": {"persistent": False},
    "persistent": {"persistent": True},
    "copied": {"copy": True},
    "shared": {"method": "shared"},
    "shared by a copy": {"method": "shared", "copy": True},
}


@pytest.fixture(params=METHODS)
def method(request, context):
    return METHODS[request.param]


def drawn(rgba=PICTURE, storage=Storage()):  # noqa: B008
    return drawn_from(rgba, storage)


def fill(level):
    GL.glClearColor(level / 255, 0, 0, 1)
    GL.glClear(GL.GL_COLOR_BUFFER_BIT)


def read(ring, **source):
    ring.trigger(**source)
    return ring.take(None).array.copy()


def expected_planes(format):
    rgb = PICTURE[..., :3].astype(float)
    if format in ("rgba", "bgra"):
        return [PICTURE[..., [0, 1, 2, 3] if format == "rgba" else [2, 1, 0, 3]]]
    rows = 1 if format == "yuyv" else 2
    means = rgb.reshape(-1, rows, SIZE.width // 2, 2, 3).mean((1, 3))
    grey = means @ [0.2126, 0.7152, 0.0722]
    uv = (means[..., [2, 0]] - grey[..., None]) / [1.8556, 1.5748] * (224 / 255) + 128
    if format == "yuyv":
        return [np.dstack([luma_of(rgb), uv.reshape(SIZE[::-1])])]
    return [luma_of(rgb), *([uv] if format == "nv12" else [uv[..., 0], uv[..., 1]])]


def test_each_format_comes_top_row_first(method):
    drawn()
    for format in ("rgba", "bgra", "nv12", "i420", "yuyv"):
        with Readback(SIZE, format, **method) as ring:
            ring.trigger("tag")
            frame = ring.take(None)
            assert frame.tag == "tag" and frame.layout.stride % 128 == 0
            for plane, expected in zip(frame.planes, expected_planes(format), strict=True):
                assert np.abs(plane - expected.astype(float)).max() < 0.6


@pytest.mark.parametrize("slots", [2, 5])
def test_a_worker_collects_every_frame_in_order(method, slots):
    def collect():
        beside.make_current()
        try:
            return [(frame.tag, int(frame.array[-1, -1, 0])) for frame in ring.collect()]
        finally:
            beside.release()

    drawn()
    with (
        Readback(SIZE, slots=slots, **method) as ring,
        closing(shared_context()) as beside,
        ThreadPoolExecutor() as pool,
    ):
        seen = pool.submit(collect)
        for number in range(50):
            fill(number)
            assert ring.wait_for_slot(20)
            ring.trigger(number)
        ring.finish()
        assert seen.result() == [(number, number) for number in range(50)]


def test_a_view_that_is_kept_pins_its_slot(method):
    drawn()
    with Readback(SIZE, **method) as ring:
        kept = []
        for number in range(3):
            fill(number + 1)
            ring.trigger()
            with ring.take(None) as frame:
                kept.append(frame.array[5:, 5:, 0])
        with pytest.raises(RingFull, match="3 are pinned"):
            ring.trigger()
        with pytest.raises(recorder.StateError, match="released"):
            frame.array  # noqa: B018
        del kept[1]
        for number in range(10, 20):
            fill(number)
            assert read(ring)[0, 0, 0] == number
    gc.collect()
    assert [set(view.flat) for view in kept] == [{1}, {3}]


@pytest.mark.parametrize("how", METHODS.values(), ids=METHODS)
def test_a_view_outlives_its_context(how):
    with closing(EglContext.headless()) as context:
        context.make_current()
        drawn(np.full((1024, 1024, 4), 7, np.uint8))
        ring = Readback((1024, 1024), **how)
        ring.trigger()
        view = ring.take(None).array
        context.release()
    del ring
    gc.collect()
    assert (view == 7).all()


def test_the_callers_state_is_neither_used_nor_changed(method):
    switches = [GL.GL_BLEND, GL.GL_CULL_FACE, GL.GL_SCISSOR_TEST, GL.GL_RASTERIZER_DISCARD]
    values = [GL.GL_VIEWPORT, GL.GL_ACTIVE_TEXTURE, GL.GL_COLOR_WRITEMASK, GL.GL_CURRENT_PROGRAM]
    values += [GL.GL_PACK_ALIGNMENT, GL.GL_PACK_ROW_LENGTH, GL.GL_PACK_SKIP_ROWS]
    values += [
        getattr(GL, f"GL_{name}_BINDING")
        for name in ("READ_FRAMEBUFFER", "DRAW_FRAMEBUFFER", "VERTEX_ARRAY", "SAMPLER")
    ]
    values += [GL.GL_PIXEL_PACK_BUFFER_BINDING, GL.GL_PIXEL_UNPACK_BUFFER_BINDING]
    values += [GL.GL_TEXTURE_BINDING_2D, GL.GL_UNPACK_ALIGNMENT, GL.GL_SCISSOR_BOX]

    def state():
        found = [list(integers(name)) for name in values + switches]
        GL.glActiveTexture(GL.GL_TEXTURE0)
        found += [
            list(integers(name)) for name in (GL.GL_TEXTURE_BINDING_2D, GL.GL_SAMPLER_BINDING)
        ]
        GL.glActiveTexture(GL.GL_TEXTURE3)
        return found

    source = drawn()
    Surface(Size(3, 3))
    GL.glBindSampler(0, GL.glGenSamplers(1))
    GL.glActiveTexture(GL.GL_TEXTURE3)
    for name in switches:
        GL.glEnable(name)
    GL.glBlendFunc(GL.GL_ZERO, GL.GL_ONE)
    GL.glCullFace(GL.GL_FRONT_AND_BACK)
    GL.glScissor(1, 1, 2, 2)
    GL.glViewport(1, 2, 3, 4)
    GL.glColorMask(False, True, False, True)
    for name, value in zip(values[4:7], (8, 99, 2), strict=True):
        GL.glPixelStorei(name, value)
    for target in (GL.GL_PIXEL_PACK_BUFFER, GL.GL_PIXEL_UNPACK_BUFFER):
        GL.glBindBuffer(target, GL.glGenBuffers(1))
    GL.glBindVertexArray(GL.glGenVertexArrays(1))
    before = state()
    with Readback(SIZE, **method) as ring:
        for named in ({}, {"texture": source.texture}, {"framebuffer": source.framebuffer}):
            assert (read(ring, **named) == PICTURE).all()
            assert state() == before
    assert state() == before


def test_closing_deletes_every_object(method):
    def alive():
        kinds = (
            GL.glIsBuffer,
            GL.glIsTexture,
            GL.glIsFramebuffer,
            GL.glIsVertexArray,
            GL.glIsProgram,
        )
        return [sum(bool(kind(name)) for name in range(1, 200)) for kind in kinds]

    drawn()
    before = alive()
    with Readback((32, 32), "nv12", **method) as ring:
        read(ring)
        ring.trigger()
        assert alive() != before
    assert alive() == before


@pytest.mark.parametrize("format", [GL.GL_RGBA8, GL.GL_RGB8, GL.GL_SRGB8_ALPHA8], ids=str)
def test_a_multisampled_framebuffer(context, format):
    GL.glBindRenderbuffer(GL.GL_RENDERBUFFER, colour := GL.glGenRenderbuffers(1))
    GL.glRenderbufferStorageMultisample(GL.GL_RENDERBUFFER, 4, format, *SIZE)
    GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, GL.glGenFramebuffers(1))
    GL.glFramebufferRenderbuffer(
        GL.GL_FRAMEBUFFER, GL.GL_COLOR_ATTACHMENT0, GL.GL_RENDERBUFFER, colour
    )
    fill(0)
    GL.glEnable(GL.GL_SCISSOR_TEST)
    GL.glScissor(0, 0, 10, 8)
    fill(255)
    with Readback(SIZE) as ring:
        red = read(ring)[..., 0]
    assert (red[-8:, :10] == 255).all() and (red > 0).sum() == 80


def test_srgb_bytes_stay_as_they_are(context):
    drawn(storage=Storage(GL.GL_SRGB8_ALPHA8))
    if not Driver.current().es:
        GL.glEnable(GL.GL_FRAMEBUFFER_SRGB)
    with Readback(SIZE) as ring:
        assert np.abs(read(ring) - PICTURE.astype(int)).max() == 0


def test_a_resized_framebuffer_is_fitted(context):
    with Readback(SIZE) as ring:
        drawn(PICTURE.repeat(2, 0).repeat(2, 1))
        assert (read(ring) == PICTURE).all()
        drawn(np.full((19, 19, 4), 255, np.uint8))
        assert np.flatnonzero(read(ring)[20, :, 0]).tolist() == list(range(16, 54))
        drawn()
        assert (read(ring) == PICTURE).all()


def test_an_egl_image_from_a_context_that_shares_nothing(context):
    with closing(EglContext.headless()) as stranger:
        stranger.make_current()
        texture = ctypes.c_void_p(drawn().texture)
        display = EGL.eglGetCurrentDisplay()
        image = EGL.eglCreateImage(display, stranger.handle, EGL.EGL_GL_TEXTURE_2D, texture, None)
        GL.glFinish()
        context.make_current()
        with Readback(SIZE) as ring:
            assert (read(ring, egl_image=image) == PICTURE).all()
        EGL.eglDestroyImage(display, image)


def test_shared_memory_in_both_directions(context):
    with SharedTexture(SIZE) as texture, Readback(SIZE, method="shared") as ring:
        assert texture.copies == ring.copies == (not Driver.current().pinned_memory)
        mmap.mmap(texture.fd, PICTURE.nbytes)[:] = PICTURE.tobytes()
        texture.upload()
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with ours, theirs:
            sender = FrameSender(ring, ours)
            ring.trigger({"any": "json"}, texture=texture.texture, top_down=True)
            sender.close()
            seen = [(f.tag, (f.array == PICTURE).all()) for f in receive_frames(theirs)]
    assert seen == [({"any": "json"}, True)]


@pytest.mark.parametrize(
    "wrong", [{"size": (0, 4)}, {"format": "rgb"}, {"slots": 1}, {"method": "dma"}], ids=str
)
def test_wrong_parameters_are_named(context, wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Readback(**{"size": SIZE} | wrong)


def test_wrong_inputs_and_contexts_are_errors(context):
    with Readback(SIZE) as ring:
        for wrong in ({}, {"texture": 999}):
            with pytest.raises(recorder.UsageError):
                ring.trigger(**wrong)
        with ThreadPoolExecutor() as pool:
            assert "not current" in str(pool.submit(ring.trigger).exception())
            assert "no OpenGL context" in str(pool.submit(Readback, SIZE).exception())
        drawn()
        assert (read(ring) == PICTURE).all()


WINDOW = """
import glfw, sys
from OpenGL import GL
from recorder.gl import Readback
glfw.init()
for hint, value in eval(sys.argv[1], vars(glfw)).items():
    glfw.window_hint(hint, value)
window = glfw.create_window(200, 100, "", None, None)
glfw.make_context_current(window)
GL.glClearColor(1, 0, 0, 1)
GL.glClear(GL.GL_COLOR_BUFFER_BIT)
GL.glEnable(GL.GL_SCISSOR_TEST)
GL.glScissor(0, 0, 200, 50)
GL.glClearColor(0, 0, 1, 1)
GL.glClear(GL.GL_COLOR_BUFFER_BIT)
with Readback((100, 50)) as ring:
    ring.trigger()
    print(ring.take(None).array[[0, -1], -1, :3].tolist())
"""


@pytest.mark.parametrize("api", ["NATIVE_CONTEXT_API", "EGL_CONTEXT_API"])
@pytest.mark.parametrize(
    "hints",
    [
        "SAMPLES: 4",
        "CONTEXT_VERSION_MAJOR: 3, CONTEXT_VERSION_MINOR: 3, OPENGL_PROFILE: OPENGL_CORE_PROFILE",
        "CONTEXT_VERSION_MAJOR: 3, CLIENT_API: OPENGL_ES_API",
    ],
    ids=["multisampled", "3.3", "es 3.0"],
)
def test_a_windows_own_framebuffer(screen, user, api, hints):
    user.env |= {"MESA_GLES_VERSION_OVERRIDE": "3.0"}
    if "CORE" in hints:
        user.env |= {"MESA_GL_VERSION_OVERRIDE": "3.3"}
    seen = user.python("-c", WINDOW, f"{{CONTEXT_CREATION_API: {api}, {hints}}}")
    assert seen == "[[255, 0, 0], [0, 0, 255]]\n"


def test_the_bench_covers_each_method_and_format(user):
    report = user.json("bench", "--size", "64x64", "--duration", "1ms")
    paths = {(row["path"], row["change"]) for row in report["paths"] if row["cpu_ms"] > 0}
    assert paths == {(path, change) for path in ("cpu", "gpu") for change in ("small", "full")}
    rows = report["rows"]
    measured = {(row["what"], row["format"]) for row in rows if row["fps"] > 0}
    assert {(m, f) for m in ("sync", "pbo, mapped", "shared") for f in ("rgba", "yuyv")} <= measured
    assert {"memcpy", "upload by PBO", "pbo, rows aligned to 4"} < {what for what, _ in measured}


def test_a_framebuffer_larger_than_its_viewport_gives_what_was_drawn(context):
    larger = np.zeros((90, 100, 4), np.uint8)
    larger[-38:, :70] = PICTURE
    larger[2:40, 20:90] = PICTURE[::-1]
    drawn(larger)
    with Readback(SIZE) as ring:
        GL.glViewport(0, 0, *SIZE)
        assert (read(ring) == PICTURE).all()
        GL.glViewport(20, 50, *SIZE)
        assert (read(ring) == PICTURE[::-1]).all()


def test_an_inset_that_was_drawn_last_is_not_taken_for_the_picture(context):
    with Readback(SIZE) as ring:
        drawn()
        GL.glViewport(0, 0, 35, 19)
        assert (read(ring) == PICTURE).all()
        supersampled = drawn(PICTURE.repeat(2, 0).repeat(2, 1))
        drawn()
        GL.glViewport(0, 0, *SIZE)
        assert (read(ring, framebuffer=supersampled.framebuffer) == PICTURE).all()


@pytest.mark.parametrize("wrong", ["1", 1.0, True, -1, object(), PICTURE], ids=lambda it: type(it))
def test_what_has_no_gl_name_is_refused(context, wrong):
    with Readback(SIZE) as ring:
        for kind in ("framebuffer", "texture"):
            with pytest.raises(recorder.UsageError, match=f"{kind}: expected its OpenGL name"):
                ring.trigger(**{kind: wrong})
        assert (read(ring, texture=np.uint32(drawn().texture)) == PICTURE).all()


DEBUG_OUTPUT = """
from OpenGL import GL
from recorder.gl import Readback
from recorder.gl.egl import EglContext
for _ in range(2):
    EglContext.headless().make_current()
    with Readback((8, 8)) as ring:
        try:
            ring.trigger(texture=999)
        except ValueError as error:
            print("0x50" in str(error), bool(GL.glIsEnabled(GL.GL_DEBUG_OUTPUT)))
"""


def test_errors_are_seen_in_every_context_and_debug_output_stays_off(user):
    assert user.python("-c", DEBUG_OUTPUT) == "True False\n" * 2


@pytest.mark.slow
@pytest.mark.skipif("zink" in os.environ.values(), reason="this is that run")
def test_all_of_it_again_on_zink():
    """Unlike llvmpipe alone, Zink works asynchronously, as a GPU does."""
    environment = os.environ | zink()
    renderer = "from recorder.gl import egl, driver; egl.EglContext.headless().make_current(); "
    renderer += "print(driver.Driver.current().renderer)"
    assert b"zink" in subprocess.check_output([sys.executable, "-c", renderer], env=environment)
    suites = ["tests/gl", "tests/convert/test_converters.py", "tests/api/test_glrecorder.py"]
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-k",
            "not bench and not window and not toolkit",
            *suites,
        ],
        env=environment,
        cwd=CHECKOUT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-4000:]
