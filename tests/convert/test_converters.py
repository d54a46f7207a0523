"""One suite for both converters, each in the process that a recording would give it."""

import itertools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

from recorder.convert.choice import open_converter
from recorder.media.frame import Damage, Frame, size_of
from recorder.media.geometry import Rect, Size
from recorder.system.logs import Warnings


def new_converter(kind, size):
    return open_converter(kind, "nv12", size, None, Warnings())


def frame_of(pixels, *damage):
    return Frame(pixels, size_of(pixels), Damage(damage), 0)


def convert_a_story(kind, frame, sizes):
    """Random edits to sources of each size. Returns what came out, and the same from scratch."""
    chance = np.random.default_rng(5)
    converter, afresh = new_converter(kind, frame), []
    with ThreadPoolExecutor() as pool:
        worker = pool.submit(
            lambda: [p._replace(array=p.array.copy()) for p in converter.pictures()]
        )
        for size in sizes:
            pixels = chance.integers(0, 2**32, size[::-1], np.uint32)
            for _ in range(8):
                x, y = (int(value) for value in chance.integers(size))
                edit = Rect(x, y, 9, 7).overlap(size.rect)
                pixels[edit.slices] = chance.integers(0, 2**32, edit.size[::-1], np.uint32)
                assert converter.reserve(20)
                edited = frame_of(pixels, edit)
                converter.submit(edited, len(afresh))
                reference = new_converter("cpu", frame)
                reference.reserve()
                reference.submit(edited, 0)
                afresh.append(next(reference.pictures()).array.copy())
        converter.finish()
    return worker.result(), afresh


def fill_the_ring(kind):
    converter = new_converter(kind, Size(64, 64))
    taken = 0
    while converter.reserve():
        converter.submit(frame_of(np.zeros((64, 64), np.uint32)), taken)
        taken += 1
    converter.finish()
    with ThreadPoolExecutor() as pool:
        ticks = pool.submit(lambda: [picture.tick for picture in converter.pictures()]).result()
    return ticks, converter.reserve()


def in_a_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


@pytest.mark.parametrize("frame", [Size(130, 68), Size(32, 90)], ids=str)
def test_the_same_pixels_through_edits_and_resizes(convert, frame):
    sizes = [Size(130, 68), Size(129, 67), Size(301, 100), Size(40, 33), Size(130, 68)]
    pictures, afresh = in_a_new_process(convert_a_story, convert, frame, sizes)
    assert [picture.tick for picture in pictures] == list(range(40))
    for picture, expected in zip(pictures, afresh, strict=True):
        assert np.abs(picture.array.astype(int) - expected).max() <= (convert == "gpu")
    for before, after in itertools.pairwise(pictures):  # the encoder trusts the damage
        untold = (before.array != after.array)[: frame.height]
        for x, y, width, height in after.damage:
            untold[y : y + height + (y + height) % 2, x : x + width + (x + width) % 2] = False
        assert not untold.any()


def test_three_slots_and_then_no_waiting(convert):
    assert in_a_new_process(fill_the_ring, convert) == ([0, 1, 2], True)
