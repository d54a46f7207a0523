"""FFmpeg's real wrappers over stand-in drivers, and the real radeonsi over a GPU that does nothing.

`make test-drivers` runs these. They prove our side of each interface, and no vendor's driver.
"""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from rig import card
from rig.manual import CHECKOUT
from rig.stage import Stage
from rig.video import Video
from rig.x11 import Xvfb

pytestmark = pytest.mark.own_daemon  # It must have the stand-ins in its environment.
SOURCES = CHECKOUT / "rig/drivers"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drivers")
    loader = Path("/usr/include/ffnvcodec/dynlink_loader.h").read_text()
    own = (SOURCES / "nvidia.c").read_text()
    names = {name for name in re.findall(r'"(cu[A-Z]\w+)"', loader) if f" {name}(" not in own}
    (folder / "cuda_functions.h").write_text("".join(f"SUCCEEDS({name})\n" for name in names))
    for source, library in (
        ("nvidia.c", "libcuda.so.1"),
        ("nvidia.c", "libnvidia-encode.so.1"),
        ("va.c", "standin_drv_video.so"),
    ):
        command = ["gcc", "-std=gnu11", "-O2", "-shared", "-fPIC", "-I.", "-o", library]
        subprocess.run([*command, SOURCES / source], cwd=folder, check=True)
    return folder


@pytest.fixture
def drivers(built, user):
    user.env |= dict.fromkeys(("LD_LIBRARY_PATH", "LIBVA_DRIVERS_PATH"), str(built))
    user.env["LIBVA_DRIVER_NAME"] = "standin"


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("encoder", ["h264_nvenc", "h264_vaapi"])
def test_it_records(drivers, x11, convert, encoder, name):
    """NVENC's stand-in allows one session, so the proof's must have been closed."""
    x11.user.start_daemon()
    started = x11.start(name, "--encoder", encoder, "--convert", convert)
    x11.play(range(1, 10))
    x11.client.stop()
    video = Video(name)
    assert started.encoder == encoder and video.numbers == list(range(10))
    assert np.abs(card.read_patches(video.last.rgb) - card.PATCHES).max() <= 3


@pytest.mark.parametrize("encoder", ["h264_nvenc", "h264_vaapi"])
def test_software_takes_over_with_no_change_lost(drivers, x11, encoder):
    x11.user.env["STAND_IN_FAIL_AT"] = "8"
    x11.user.start_daemon()
    x11.start("a.mp4", "--encoder", encoder)
    x11.play(range(1, 20))
    stopped = x11.client.stop()
    seen = Video("a.mp4").numbers + Video(stopped.output).numbers
    assert list(dict.fromkeys(seen)) == list(range(20)) and stopped.encoder == "screen"


def test_a_driver_that_is_too_old_is_named(drivers, x11):
    x11.user.env["STAND_IN_OLD"] = "1"
    assert "driver is too old" in x11.user.error("start", "a.mp4", "--encoder=h264_nvenc")


@pytest.mark.parametrize("convert", ["auto", "gpu"])
def test_a_gpu_that_computes_nothing(user, client, log_in, convert):
    x11 = Stage(log_in(Xvfb(arguments=["-extension", "GLX"])), user, client)  # That is llvmpipe.
    x11.user.env["LD_PRELOAD"] = "libamdgpu_noop_drm_shim.so"
    x11.user.start_daemon()
    x11.start("a.mp4", "--convert", convert)
    x11.play(range(1, 10))
    stopped = x11.client.stop()
    assert stopped.convert == "cpu" and "wrong picture" in " ".join(stopped.notes)
    assert Video("a.mp4").numbers == list(range(10))
    assert "computes a wrong picture" in x11.user.run("doctor", status=None).stdout
