"""`make bench-sizes`: the default encoder's files beside those of x264 alone.

It fails if one is over 1.5 times as large. The pictures are given their times, so none is
dropped on a slow machine.
"""

import itertools
import os
import tempfile

import numpy as np

import recorder
from benchmarks.scenes import FILM, FILM_FRAMES, Scene, sheet
from benchmarks.service import run_parts
from benchmarks.soak import require

SIZE, CHANGES, MOST = (1280, 720), 500, 1.5


def film_frame(number, size):
    last = FILM_FRAMES - 1
    row, column = divmod(abs((number + last) % (2 * last) - last), 6)
    return sheet("film", *SIZE)[row * FILM[1] :, column * FILM[0] :][: size[1], : size[0]]


def on_a_page(patches, rate, burst=CHANGES, rest=0, scroll=0):
    """After each `burst` of patches, nothing changes for `rest` seconds."""
    for number, patch in zip(range(CHANGES), patches, strict=False):
        picture = sheet("page", *SIZE)[scroll * number :][: SIZE[1]].copy()
        picture[90:, 200:][: len(patch), : patch.shape[1]] = patch
        yield number / rate + number // burst * rest, picture


def film(size, step=1):
    return (film_frame(number, size) for number in itertools.count(0, step))


def fade():
    patch = film_frame(0, (640, 360)).astype(np.uint16)
    return ((patch * abs(number % 60 - 30) // 30).astype(np.uint8) for number in itertools.count())


def slides(name):
    tops = np.random.default_rng(0).integers(0, 600, (CHANGES // 5, 2))
    return (sheet(name, *SIZE)[y : y + 600, x : x + 640] for x, y in tops)


def scene(name):
    steps = Scene(name, SIZE, CHANGES / 60)
    pictures = steps.pictures({one: sheet(one, *SIZE) for one in steps.sheets})
    times = (step.time for step in steps.steps if step.number is not None)
    return ((time, picture) for time, (_, picture) in zip(times, pictures, strict=True))


CASES = {
    "a film": lambda: on_a_page(film((640, 360)), 30),
    "a film at 3 frames a second": lambda: on_a_page(film((640, 360)), 3),
    "a film with a frame every 5 s": lambda: on_a_page(film((640, 360), step=3), 0.2),
    "a film of 160x90": lambda: on_a_page(film((160, 90)), 30),
    "a film of 48x48": lambda: on_a_page(film((48, 48), step=4), 30),
    "a film that plays 1 s in 4": lambda: on_a_page(film((640, 360)), 30, 30, 3),
    "a small film that plays 0.2 s in 10": lambda: on_a_page(film((160, 90)), 30, 6, 10),
    "a film beside a scroll": lambda: on_a_page(film((320, 180)), 30, scroll=6),
    "a fade": lambda: on_a_page(fade(), 30),
    "slides of photographs": lambda: on_a_page(slides("photograph"), 0.5),
    "slides of text": lambda: on_a_page(slides("page"), 0.5),
    **{name: lambda name=name: scene(name) for name in ("desk", "wheel", "terminal", "motion")},
}


def size_of(pictures, **options):
    with tempfile.TemporaryDirectory() as folder:
        with recorder.FrameRecorder(f"{folder}/a.mp4", **options) as video:
            for time, picture in pictures:
                video.write(picture, time)
        return os.path.getsize(video.output)


def sizes():
    ratios = {}
    for name, pictures in CASES.items():
        ratios[name] = size_of(pictures()) / size_of(pictures(), encoder="libx264")
        yield f"{name}: times x264's size", f"{ratios[name]:.2f}"
    require(max(ratios.values()) <= MOST, f"{max(ratios, key=ratios.get)} is too large")


if __name__ == "__main__":
    run_parts(__doc__, sizes)
