"""Footage of any length and date, made with the real encoder and writers, but with no waiting."""

import itertools
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from recorder import _native
from recorder.config.destinations import Destination, IfExists
from recorder.config.outputs import FileSpec
from recorder.encode.base import EncoderSettings
from recorder.encode.table import open_software
from recorder.media.frame import FrameInfo, Picture
from recorder.media.geometry import Size
from recorder.media.packet import Annotation, AnnotationType, Tracks
from recorder.outputs.file import open_file
from recorder.sources.canvas import MemoryCanvas
from rig import card

RATE, HEARTBEAT = 60, 33  # ticks a second, and between two repeats


def write_footage(path, pictures, duration, start=1.7e9, index=False, marks=(), gop=600):
    """`pictures` yields times with RGB pictures, or with a patch and its corner.

    `marks` are times with labels, or with an annotation's type and its fields.
    """
    pictures = iter(pictures)
    first = next(pictures)
    size, canvas = Size(*first[1].shape[1::-1]), MemoryCanvas()
    canvas.reset(size)
    encoder = open_software(
        "h264", EncoderSettings(size, Fraction(RATE), Fraction(1, RATE), 18, "low")
    )
    spec = FileSpec(
        Destination(str(Path(path).absolute()), 0o600, IfExists.REFUSE),
        Path(path).suffix[1:],
        index,
    )
    writer = open_file(spec, Tracks(encoder.track))
    nv12, marks = np.zeros((size.height * 3 // 2, size.width), np.uint8), list(marks)
    last, changes = -1, 0

    def write(tick):
        nonlocal last, changes
        frame, time = canvas.frame(0), tick / RATE
        for rect in frame.damage:
            _native.to_nv12(nv12, frame.pixels, rect)
        keyframe = bool(frame.damage) and changes % gop == 0
        (packet,) = encoder.encode(Picture(nv12, tick, frame.damage), keyframe)
        writer.write(packet._replace(info=FrameInfo(start + time, time, size, frame.damage)))
        while marks and marks[0][0] <= time:
            at, name, *fields = marks.pop(0)
            type, label = (
                (name, None) if isinstance(name, AnnotationType) else (AnnotationType.MARK, name)
            )
            writer.write(Annotation(type, at, start + at, at, label, fields=dict(*fields)))
        last, changes = tick, changes + bool(frame.damage)

    def repeat_until(tick):
        for repeat in range(last + HEARTBEAT, tick, HEARTBEAT):
            write(repeat)

    for time, rgb, *corner in itertools.chain([first], pictures):
        tick = max(round(time * RATE), last + 1)
        if last >= 0:
            repeat_until(tick)
        bgrx = np.dstack([rgb[..., ::-1], rgb[..., :1]]).astype(np.uint8).view(np.uint32)[..., 0]
        canvas.update(bgrx, Size(*bgrx.shape[::-1]).rect.moved(*corner or (0, 0)))
        write(tick)
    repeat_until(end := round(duration * RATE) - 1)
    if last < end:
        write(end)
    writer.close(False)
    return Path(path)


def counting(numbers, step=1.0, size=(640, 360)):
    return ((place * step, card.picture(*size, number)) for place, number in enumerate(numbers))


def click(time, position=(500, 200), modifiers=(), release=None):
    """The two rows of a click, or of a drag to `release`, for `write_footage`'s marks."""
    fields = {"button": "left", "modifiers": list(modifiers)}
    return [
        (time, AnnotationType.BUTTON, fields | {"pressed": True, "position": position}),
        (
            time + 0.05,
            AnnotationType.BUTTON,
            fields | {"pressed": False, "position": release or position},
        ),
    ]


def segment_path(folder, start, series="kiosk"):
    return Path(folder, f"{series}-{datetime.fromtimestamp(start, UTC):%Y-%m-%d_%H-%M-%SZ}.mp4")


def text(words, size, pixels=18):
    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).text((2, 2), words, "black", ImageFont.truetype("DejaVuSans.ttf", pixels))
    return np.array(image)


def clock(start, seconds, corner=(400, 10), form="%H:%M:%S", step=1):
    for second in range(step, seconds, step):
        shown = datetime.fromtimestamp(start + second, UTC).strftime(form)
        yield second, text(shown, (200, 44), 32), *corner


def photograph(width, height):
    """Noise whose strength falls with its frequency, as in natural pictures."""
    chance, total = np.random.default_rng(2), np.full((height, width, 3), 128.0, np.float32)
    for cell in (256, 128, 64, 32, 16, 8, 4):
        shape = (height // cell + 2, width // cell + 2)
        noise = chance.normal(size=(*shape, 1)) + 0.3 * chance.normal(size=(*shape, 3))
        coarse = Image.fromarray((noise * 30 + 128).clip(0, 255).astype(np.uint8))
        smooth = np.array(coarse.resize((width, height), Image.Resampling.BICUBIC), np.float32)
        total += (smooth - 128) * (cell / 256) ** 0.55
    return total.clip(0, 255).astype(np.uint8)


def film(width, height):
    """An endless slow zoom into a photograph and out again."""
    still, size = Image.fromarray(photograph(width, height)), np.array([width, height])
    for step in itertools.cycle([*range(60), *range(60, 0, -1)]):
        margin = size * 0.001 * step
        yield np.array(
            still.resize((width, height), Image.Resampling.BICUBIC, (*margin, *(size - margin)))
        )
