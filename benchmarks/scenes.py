"""What is on the screen while a recorder is measured.

A scene is a list of timed steps, and a step copies rectangles from a few large sheets. The X
server plays them from pixmaps, and numpy replays them to know what each frame should show.
"""

import time
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rig import card

NAMES = ("idle", "repaint", "desk", "scroll", "motion")
RATE = 60
LINE, SCROLL_STEP, SCROLL_ROOM, PAN_ROOM = 22, 6, 3600, 600


class Copy(NamedTuple):
    sheet: str
    from_x: int
    from_y: int
    x: int
    y: int
    width: int
    height: int


class Step(NamedTuple):
    time: float
    copies: list
    number: int | None  # None where nothing really changes


def _page(width, height):
    chance, font = np.random.default_rng(1), ImageFont.load_default(16)
    letters = list("eeeeettttaaaooooiiinnnsssrrhhlldcumfpgwybvk")
    page = Image.new("RGB", (width, height), "white")
    draw = ImageDraw.Draw(page)
    for top in range(0, height, LINE):
        words = chance.integers(2, 10, int(width / 52 * chance.uniform(0.5, 1)))
        text = " ".join("".join(chance.choice(letters, length)) for length in words)
        draw.text((12, top), text, (20, 60, 180) if chance.random() < 0.1 else (30, 30, 30), font)
    return np.array(page)


def _photograph(width, height):
    """Noise whose strength falls with its frequency, as in natural pictures."""
    chance, total = np.random.default_rng(2), np.full((height, width, 3), 128.0, np.float32)
    for cell in (256, 128, 64, 32, 16, 8, 4):
        shape = (height // cell + 2, width // cell + 2)
        noise = chance.normal(size=(*shape, 1)) + 0.3 * chance.normal(size=(*shape, 3))
        coarse = Image.fromarray((noise * 30 + 128).clip(0, 255).astype(np.uint8))
        smooth = np.array(coarse.resize((width, height), Image.Resampling.BICUBIC), np.float32)
        total += (smooth - 128) * (cell / 256) ** 0.55
    return total.clip(0, 255).astype(np.uint8)


@cache
def sheet(name, width, height):
    if name == "page":
        return _page(width, height + SCROLL_ROOM)
    if name == "photograph":
        return _photograph(width + PAN_ROOM, height + PAN_ROOM)
    return np.full((LINE, width, 3), {"ink": 0, "paper": 255}[name], np.uint8)


class Scene:
    def __init__(self, name, size, seconds, rate=RATE):
        self.size = width, height = size
        self._rate = rate
        side = 0.6**0.5
        self._pane = (width // 8, height // 8, int(width * side), int(height * side))
        self._scrolled = 0
        first = Copy("photograph" if name == "motion" else "page", 0, 0, 0, 0, width, height)
        self.steps, self.changes = [Step(0, [first], 0)], 0
        for frame in range(1, round(seconds * rate) + 1):
            changed, redrawn = getattr(self, f"_{name}")(frame)
            self.changes += bool(changed)
            if changed or redrawn:
                self.steps.append(
                    Step(frame / rate, redrawn + changed, self.changes if changed else None)
                )
        self.sheets = {copy.sheet for step in self.steps for copy in step.copies}

    def _every(self, frame, per_second):
        return frame * per_second // self._rate > (frame - 1) * per_second // self._rate

    def _idle(self, frame):
        colour = "ink" if frame * 2 // self._rate % 2 else "paper"
        return [Copy(colour, 0, 0, 8, 4 * LINE, 2, LINE)] * self._every(frame, 2), []

    def _repaint(self, frame):
        x, y, width, height = self._pane
        return self._idle(frame)[0], [Copy("page", x, y, x, y, width, height)]

    def _scroll(self, frame):
        x, y, width, height = self._pane
        self._scrolled = (self._scrolled + SCROLL_STEP) % SCROLL_ROOM
        return [Copy("page", x, y + self._scrolled, x, y, width, height)], []

    def _desk(self, frame):
        second = (frame - 1) / self._rate % 5
        if second < 2:
            return self._idle(frame)
        if second >= 4:
            return self._scroll(frame)
        x = 12 + 9 * (frame * 10 // self._rate % 100)
        return [Copy("page", x, 50 * LINE, x, 3 * LINE, 9, LINE)] * self._every(frame, 10), []

    def _motion(self, frame):
        x, y = (abs((frame * speed) % (2 * PAN_ROOM) - PAN_ROOM) for speed in (4, 2))
        return [Copy("photograph", PAN_ROOM - x, PAN_ROOM - y, 0, 0, *self.size)], []

    def pictures(self, sheets):
        """Each number with its picture, which the next one overwrites."""
        example = next(iter(sheets.values()))
        picture = np.zeros((*self.size[::-1], *example.shape[2:]), example.dtype)
        for step in self.steps:
            for name, from_x, from_y, x, y, width, height in step.copies:
                part = sheets[name][from_y : from_y + height, from_x : from_x + width]
                picture[y : y + height, x : x + width] = part
            if step.number is not None:
                yield step.number, picture


class Player:
    """Plays a scene on one or more X servers in step."""

    def __init__(self, scene, painters):
        self._scene, self._painters = scene, painters
        self._pixmaps = [
            {name: painter.pixmap(sheet(name, *scene.size)) for name in scene.sheets}
            for painter in painters
        ]
        self.draw(scene.steps[0])

    def draw(self, step):
        for painter, pixmaps in zip(self._painters, self._pixmaps, strict=True):
            with painter.at_once():
                for name, *numbers in step.copies:
                    painter.copy(pixmaps[name], *numbers)
                if step.number is not None:
                    painter.put(card.counter(step.number), card.CELL, card.CELL)

    def play(self):
        start = time.monotonic()
        for step in self._scene.steps[1:]:
            time.sleep(max(0, start + step.time - time.monotonic()))
            self.draw(step)
