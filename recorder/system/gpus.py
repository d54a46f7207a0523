"""The machine's GPUs, found without opening one, which would wake it."""

import os
from glob import glob
from pathlib import Path
from typing import NamedTuple

ROOT = Path("/")
NVIDIA, INTEL = "0x10de", "0x8086"
_EGL_VENDORS = ("/etc/glvnd/egl_vendor.d/*.json", "/usr/share/glvnd/egl_vendor.d/*.json")


class Gpu(NamedTuple):
    """One GPU, as the kernel describes it."""

    node: str  # its file in /dev
    vendor: str = ""  # These two are PCI ids, where it has them.
    model: str = ""
    is_asleep: bool = False

    @property
    def has_render_node(self) -> bool:
        return "renderD" in self.node


def _described(node: Path, device: Path) -> Gpu:
    def read(name: str) -> str:
        try:
            return (device / name).read_text().strip()
        except OSError:
            return ""

    is_asleep = read("power/runtime_status") == "suspended"
    return Gpu(str(node), read("vendor"), read("device"), is_asleep)


def all_gpus() -> list[Gpu]:
    found = [
        _described(node, ROOT / "sys/class/drm" / node.name / "device")
        for node in map(Path, sorted(glob(f"{ROOT / 'dev/dri'}/renderD*")))
    ]
    # NVIDIA's own driver and WSL's need no render node.
    if (node := ROOT / "dev/nvidiactl").exists():
        cards = sorted(ROOT.glob("sys/bus/pci/drivers/nvidia/*:*"))
        found += [_described(node, card) for card in cards] or [Gpu(str(node), NVIDIA)]
    if (node := ROOT / "dev/dxg").exists():
        found.append(Gpu(str(node)))
    return found


def usable_gpus() -> list[Gpu]:
    """Returns the GPUs that are awake, if any is. A laptop's second one sleeps to save power."""
    gpus = all_gpus()
    return [gpu for gpu in gpus if not gpu.is_asleep] or gpus


def spared_gpus() -> list[Gpu]:
    usable = usable_gpus()
    return [gpu for gpu in all_gpus() if gpu not in usable]


def prepare_drivers() -> None:
    """Sets the variables that drivers read. Call it before OpenGL is loaded."""
    os.environ.setdefault("__GL_YIELD", "USLEEP")  # NVIDIA's driver spins on a fence otherwise.
    if any(gpu.vendor == NVIDIA for gpu in spared_gpus()):
        # Merely listing EGL's devices with NVIDIA's library loaded wakes its GPU.
        files = [file for pattern in _EGL_VENDORS for file in sorted(glob(pattern))]
        others = ":".join(file for file in files if "nvidia" not in file)
        os.environ.setdefault("__EGL_VENDOR_LIBRARY_FILENAMES", others)
