"""CPU, memory, and what a file really holds."""

import statistics
import time

import av
import numpy as np

from benchmarks.scenes import sheet
from rig import card

_SAMPLES = 30
_MATRICES = {"709": (0.2126, 0.7152, 0.0722), "601": (0.299, 0.587, 0.114)}
_BELOW_COUNTER = 2 * card.CELL


def cpu_seconds(processes):
    # Each process's CPU clock, which counts nanoseconds where /proc counts hundredths.
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)


def cores_during(processes, work):
    cpu, start = cpu_seconds(processes), time.monotonic()
    work()
    return (cpu_seconds(processes) - cpu) / (time.monotonic() - start)


def pss_mb(processes):
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def lumas(path):
    with av.open(str(path)) as container:
        container.streams.video[0].thread_type = "AUTO"
        for frame in container.decode(video=0):
            plane = frame.planes[0]
            rows = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)
            yield frame.time, rows[: frame.height, : frame.width]


def judge(path, scene):
    """The share of changes kept, bytes a second, and luma PSNR against the true screen."""
    seen, samples, end = set(), {}, 0.0
    stride = max(1, scene.changes // _SAMPLES) | 1
    for end, luma in lumas(path):  # noqa: B007
        seen.add(number := card.read_counter(luma))
        if number % stride == 0:
            samples[number] = luma.copy()  # the last that shows it, which an encoder has refined
    return {
        "kept": len(seen & set(range(1, scene.changes + 1))) / scene.changes,
        "rate": path.stat().st_size / end,
        # Each recorder is judged by the colour matrix that it used.
        "psnr": max(_psnr(samples, scene, weights) for weights in _MATRICES.values()),
    }


def _psnr(samples, scene, weights):
    weights = np.array(weights, np.float32) * (219 / 255)
    sheets = {name: sheet(name, *scene.size) @ weights + 16 for name in scene.sheets}
    pointers = {step.number: step.pointer for step in scene.steps}
    errors = []
    for number, picture in scene.pictures(sheets):
        if number in samples:
            error = samples[number] - picture
            if pointers[number]:  # The scene does not know how a recorder draws the pointer.
                x, y = pointers[number]
                error[y - 48 : y + 48, x - 48 : x + 48] = 0
            errors.append(np.mean(error[_BELOW_COUNTER:] ** 2))
    return float(10 * np.log10(255**2 / np.mean(errors)))


def summary(values, digits):
    """The median, and half the range."""
    spread = (max(values) - min(values)) / 2
    return f"{statistics.median(values):.{digits}f} ±{spread:.{digits}f}"
