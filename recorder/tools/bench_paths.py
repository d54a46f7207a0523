"""The whole of one convert path, measured in a process of its own so that its memory counts."""

import json
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from recorder.convert.choice import open_converter
from recorder.media.frame import Damage, Frame
from recorder.media.geometry import Rect, Size
from recorder.system.logs import Warnings

_SMALL = Rect(0, 0, 32, 32)
_FEWEST_FRAMES, _PERIOD = 5, 1 / 60


def _resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def _measure(path: str, size: Size, seconds: float) -> Iterator[dict[str, Any]]:
    def collect() -> None:
        for picture in converter.pictures():
            del picture
            arrived.release()

    def latency(changed: Rect) -> float:
        began = time.perf_counter()
        converter.reserve(1)
        converter.submit(Frame(pixels, size, Damage([changed]), 0), 0)
        arrived.acquire(timeout=1)
        return time.perf_counter() - began

    pixels = np.random.default_rng(0).integers(0, 2**32, size[::-1], np.uint32)
    before, arrived = _resident_mb(), threading.Semaphore(0)
    converter = open_converter(path, "nv12", size.even, os.environ.get("DISPLAY"), Warnings())
    threading.Thread(target=collect, daemon=True).start()
    for change, rect in (("small", _SMALL.overlap(size.rect) or size.rect), ("full", size.rect)):
        for _ in range(_FEWEST_FRAMES):  # Each slot must have caught up before the timing.
            latency(rect)
        latencies, cpu = [], time.process_time()
        for _ in range(max(_FEWEST_FRAMES, round(seconds / _PERIOD))):
            latencies.append(latency(rect))
            time.sleep(max(0.0, _PERIOD - latencies[-1]))
        yield {
            "path": path if converter.kind == path else f"{path}, which failed",
            "size": str(size),
            "change": change,
            "cpu_ms": (time.process_time() - cpu) / len(latencies) * 1e3,
            "latency_ms": statistics.median(latencies) * 1e3,
            "memory_mb": _resident_mb() - before,
        }


def compare_paths(sizes: tuple[Size, ...], seconds: float) -> Iterator[dict[str, Any]]:
    for size in sizes:
        for path in ("cpu", "gpu"):
            command = [sys.executable, "-P", "-m", __name__, path, *map(str, (*size, seconds))]
            done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            yield from map(json.loads, done.stdout.splitlines())


if __name__ == "__main__":
    kind, width, height, duration = sys.argv[1:]
    for row in _measure(kind, Size(int(width), int(height)), float(duration)):
        print(json.dumps(row), flush=True)
    os._exit(0)  # The collector still has a context current.
