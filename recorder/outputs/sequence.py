"""A folder of numbered PNG files. Each appears whole or not at all."""

import contextlib
import itertools
import math
import os
import re

from recorder.errors import OutputExistsError
from recorder.media.packet import Item, is_frame
from recorder.outputs.base import Full
from recorder.outputs.disk import Claim, Destination, make_folders, replace_whole, writing

_FRAME_NAME = re.compile(r"\d{6,}\.png")


class SequenceSink:
    def __init__(self, destination: Destination, max_size: int | None) -> None:
        self.path = destination.path
        self.bytes = 0
        self._mode = destination.mode
        self._max_size = max_size or math.inf
        self._count = 0
        numbers = itertools.count(2)
        while destination.if_exists == "number" and os.path.lexists(self._name(1)):
            self.path = f"{destination.path.rstrip('/')}_{next(numbers)}"
        with writing(self.path):
            make_folders(self.path)
            self._old = list(filter(_FRAME_NAME.fullmatch, os.listdir(self.path)))
            self._lock = Claim(self.path, f"{self.path} is being recorded to right now")
        if self._old and destination.if_exists != "replace":
            self._lock.release()
            raise OutputExistsError(f"{self.path} holds frames: choose another, or --overwrite")

    def _name(self, number: int) -> str:
        return os.path.join(self.path, f"{number:06}.png")

    def write(self, item: Item) -> None:
        if not is_frame(item) or not item.data:
            return
        if self.bytes + len(item.data) > self._max_size:
            raise Full
        with writing(self.path):
            while self._old:  # all of them, or a longer old sequence would continue this one
                os.unlink(os.path.join(self.path, self._old.pop()))
        replace_whole(self._name(self._count + 1), item.data, self._mode)
        self._count += 1
        self.bytes += len(item.data)

    def close(self, discard: bool) -> None:
        for number in range(1, self._count + 1 if discard else 0):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._name(number))
        self._lock.release()
