"""Which GPU is used, and when it is tried anew."""

import os

import pytest

from recorder.convert import verdict
from recorder.convert.choice import open_converter
from recorder.encode import table
from recorder.media.geometry import Size
from recorder.system import gpus
from recorder.system.logs import Warnings

SIZE = Size(128, 96)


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
