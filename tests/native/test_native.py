"""The C extension's picture functions, and its kernels on each CPU."""

import platform
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder import _native
from recorder.media.frame import channels
from rig.manual import CHECKOUT
from rig.video import luma_of, to_rgb

NATIVE = CHECKOUT / "native/image"
SOURCES = [Path(__file__).with_name("native_check.c")]
SOURCES += NATIVE.glob("*.c")
WARNINGS = ["-Wall", "-Wextra", "-Wconversion", "-Werror"]
SANITIZERS = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def build(folder, compiler, *flags):
    program = folder / "check"
    subprocess.run([compiler, *WARNINGS, *flags, "-I", NATIVE, *SOURCES, "-o", program], check=True)
    return program


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.mark.slow
def test_this_cpu_under_the_sanitizers(tmp_path):
    # Without address randomisation, which older sanitizers cannot cope with on new kernels.
    assert run("setarch", "-R", build(tmp_path, "gcc", *SANITIZERS)) == _native.KERNELS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("machine", "cpu", "kernels"),
    [("x86_64", "max", "avx2"), ("x86_64", "Nehalem", "plain"), ("aarch64", "max", "neon")],
)
def test_each_cpu_under_qemu(tmp_path, machine, cpu, kernels):
    compiler = "gcc" if machine == platform.machine() else f"{machine}-linux-gnu-gcc"
    program = build(tmp_path, compiler, "-O3", "-static")
    assert run(f"qemu-{machine}", "-cpu", cpu, program) == kernels


H264 = [Path(__file__).with_name("h264_check.c"), *NATIVE.parent.glob("h264/*.c")]


@pytest.mark.slow
def test_the_encoders_kernels_give_the_same_stream_on_each_cpu(tmp_path):
    def built(name, machine, *flags):
        compiler = "gcc" if machine == platform.machine() else f"{machine}-linux-gnu-gcc"
        subprocess.run([compiler, *WARNINGS, *flags, *H264, "-o", tmp_path / name], check=True)
        return tmp_path / name

    plain = run(built("plain", platform.machine(), "-O2", "-DH264_PLAIN"))
    assert run("setarch", "-R", built("checked", platform.machine(), *SANITIZERS), "8K") == plain
    for machine in ("x86_64", "aarch64"):
        assert run(f"qemu-{machine}", built(machine, machine, "-O3", "-static")) == plain


def test_colours_are_bt709_limited():
    levels = np.arange(0, 256, 15, np.uint32)
    colours = (levels[:, None, None] << 16 | levels[:, None] << 8 | levels).reshape(-1, 18)
    pixels = colours.repeat(2, 0).repeat(2, 1)
    height, width = pixels.shape
    nv12 = np.zeros((height * 3 // 2, width), np.uint8)
    _native.to_nv12(nv12, pixels, (0, 0, width, height))
    rgb = channels(pixels)[..., 2::-1]
    assert np.abs(nv12[:height] - luma_of(rgb)).max() < 1
    planar = np.concatenate([nv12[:height], nv12[height:, 0::2], nv12[height:, 1::2]], axis=None)
    assert np.abs(to_rgb(planar.reshape(nv12.shape)) - rgb).max() < 2.1


@given(st.integers(1, 90), st.integers(1, 90), st.randoms(use_true_random=False))
def test_update_reports_every_change_and_ignores_the_fourth_byte(width, height, random):
    old = np.zeros((height, width), np.uint32)
    new = old | 0xAB000000
    assert _native.update(old, new) == []
    for _ in range(random.randrange(1, 6)):
        new[random.randrange(height), random.randrange(width)] |= 1 << random.randrange(24)
    unreported = new & 0xFFFFFF
    for x, y, w, h in _native.update(old, new):
        unreported[y : y + h, x : x + w] = 0
    assert not unreported.any() and not ((old ^ new) & 0xFFFFFF).any()


def test_scaling_takes_the_mean_of_what_a_pixel_covers():
    source = np.random.default_rng(0).integers(0, 2**32, (12, 15), np.uint32)
    scaled = np.zeros((8, 10), np.uint32)
    _native.scale(scaled, source, (0, 0, 10, 8))
    means = channels(source).repeat(2, 0).repeat(2, 1).reshape(8, 3, 10, 3, 4).mean((1, 3))
    assert np.abs(channels(scaled) - means).max() < 0.6


def test_blending_is_premultiplied():
    under = np.full((1, 3), 0x00C86400, np.uint32)
    _native.blend(under, np.array([[0, 0x80000080, 0xFF010203]], np.uint32))
    assert (under & 0xFFFFFF).tolist() == [[0xC86400, 0x643280, 0x010203]]


PIXELS, NV12 = np.zeros((4, 6), np.uint32), np.zeros((6, 6), np.uint8)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (_native.to_nv12, (NV12[:5], PIXELS, (0, 0, 6, 4))),
        (_native.to_nv12, (NV12, PIXELS, (1, 0, 6, 4))),
        (_native.to_nv12, (NV12, PIXELS.view(np.uint8), (0, 0, 6, 4))),
        (_native.update, (PIXELS[:, ::2], PIXELS[:, :3])),
        (_native.update, (PIXELS, PIXELS[:3])),
        (_native.update, (PIXELS.ravel(), PIXELS.ravel())),
        (_native.update, (np.broadcast_to(PIXELS, (4, 6)), PIXELS)),
        (_native.scale, (PIXELS, PIXELS[:0], (0, 0, 6, 4))),
        (_native.scale, (PIXELS, np.broadcast_to(PIXELS[0], (70000, 6)), (0, 0, 6, 4))),
        (_native.blend, (PIXELS, PIXELS[1:])),
        (_native.copy, (NV12, PIXELS)),
    ],
)
def test_wrong_arrays_are_refused(function, arguments):
    with pytest.raises(ValueError):
        function(*arguments)


def test_the_gil_is_released():
    source, target = np.full((3000, 3000), 1, np.uint32), np.zeros((2999, 2999), np.uint32)
    thread = threading.Thread(target=_native.scale, args=(target, source, (0, 0, 2999, 2999)))
    thread.start()
    seen_half_done = False
    while thread.is_alive():
        seen_half_done |= bool(target[0, 0] and not target[-1, -1])
    assert seen_half_done
