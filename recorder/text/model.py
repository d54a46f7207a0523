"""Reads one line of text with a PaddleOCR recognition model."""

import itertools
import math
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np

from recorder.errors import UsageError
from recorder.media.frame import Bytes, size_of
from recorder.media.geometry import Rect
from recorder.text.extra import model_file

_HEIGHT, _STEP = 48, 8  # The model takes lines this high, and gives a guess for each 8 columns.
_WIDEST = 1600  # A wider line is read in parts, since the model's memory grows with the width.
_MARGIN = 0.25  # around the ink, in heights
_LAG = 0.4  # The model names a character this many steps after its centre.
_LEAST_HEIGHT = 6
_LEAST_CONFIDENCE = 0.6  # Icons and photographs get less.


class Reading(NamedTuple):
    """The text of a line, and where its characters are."""

    text: str
    edges: list[int]  # Character n lies from edges[n] to edges[n + 1], counted from the box's left.


def ink_of(pixels: Bytes) -> Bytes:
    """Returns how far each pixel is from the background, whether that is light or dark."""
    background = np.bincount(pixels.ravel() >> 2).argmax() * 4 + 2
    return np.asarray(cv2.absdiff(pixels, np.full_like(pixels, background)), np.uint8)


def _emptiest(ink: Any, start: float, end: float) -> int:
    """Returns the column between the two that has the least ink. The middle one wins a tie."""
    columns = np.arange(len(ink))[max(0, round(start)) : max(0, round(end)) + 1]
    if not len(columns):
        return min(max(round(start), 0), len(ink))
    return int(columns[np.argmin(ink[columns] + 4 * np.abs(columns - (start + end) / 2))])


class Model:
    """Loads the model at its first use."""

    def __init__(self, folder: str | None = None, threads: int = 1) -> None:
        self._file, self._threads = model_file(folder), threads
        self.lines_read = 0
        cv2.setNumThreads(1)  # On pictures as small as ours, more threads only cost CPU.

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False  # Each line has another width.
        options.log_severity_level = 3
        try:
            return onnxruntime.InferenceSession(self._file, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no base class.
            raise UsageError(f"cannot load the model {self._file}: {error}") from None

    @cached_property
    def alphabet(self) -> list[str]:
        """The character for each of the model's outputs. The first output means no character."""
        characters = self._session.get_modelmeta().custom_metadata_map.get("character")
        if not characters:
            raise UsageError(f"{self._file} is not one of RapidOCR's recognition models")
        return ["", *characters.splitlines(), " "]

    def check_can_read(self, phrase: str) -> None:
        """Raises if the model lacks the phrase's letters, since it could then never be found."""
        if not phrase.isascii() and not set(filter(str.isalpha, phrase)) <= set(self.alphabet):
            raise UsageError(
                "the model does not know the script that this text is written in: "
                "name a model that does with --text-model"
            )

    def read(self, picture: Bytes, box: Rect) -> Reading:
        """Reads the line in that box of a grey picture. The text is empty if it is no text."""
        if box.height < _LEAST_HEIGHT:
            return Reading("", [0])
        self.lines_read += 1
        ink = ink_of(picture[box.slices]).sum(axis=0, dtype=np.int32)
        count = math.ceil(box.width * _HEIGHT / box.height / _WIDEST)
        middles = (box.width * number / count for number in range(1, count))
        reach = 3 * box.height
        spread = np.convolve(ink, np.ones(box.height // 3), "same")  # A space beats a narrow gap.
        cuts = [0, *(_emptiest(spread, at - reach, at + reach) for at in middles), box.width]
        found: list[tuple[str, float, float]] = []
        for left, right in itertools.pairwise(cuts):
            part = self._characters(picture, box._replace(x=box.x + left, width=right - left))
            if found and spread[left] < spread.mean() / 8:
                found.append((" ", box.x + left, 1.0))
            found += part
        text = "".join(character for character, _, _ in found)
        found = found[len(text) - len(text.lstrip()) : len(text.rstrip())]
        if not found or np.mean([confidence for _, _, confidence in found]) < _LEAST_CONFIDENCE:
            return Reading("", [0])
        centres = [x - box.x for _, x, _ in found]
        inner = ink[:-2]  # The box reaches a little past the last letter.
        between = (_emptiest(inner, one, other) for one, other in itertools.pairwise(centres))
        return Reading(text.strip(), [0, *between, box.width])

    def _characters(self, picture: Bytes, box: Rect) -> list[tuple[str, float, float]]:
        """Returns each character with the x of its centre and the model's confidence."""
        margin = max(2, round(box.height * _MARGIN))
        wanted = Rect(box.x - 1, box.y - margin, box.width + 2, box.height + 2 * margin)
        area = wanted.overlap(size_of(picture).rect)
        assert area
        ink = ink_of(picture[area.slices])
        above, below = area.y - wanted.y, wanted.bottom - area.bottom
        padded = np.pad(ink, ((above, below), (margin, margin)))
        # A narrower picture would be read sooner, but the model then drops thin letters.
        width = max(2 * _STEP, round(padded.shape[1] * _HEIGHT / len(padded)))
        shrinks = len(padded) > _HEIGHT
        scaled = cv2.resize(
            padded, (width, _HEIGHT), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
        )
        dark_on_light = 1 - scaled.astype(np.float32) * np.float32(2 / max(1, scaled.max()))
        batch = np.repeat(dark_on_light[None, None], 3, axis=1)
        guesses = self._session.run(None, {self._session.get_inputs()[0].name: batch})[0][0]
        found, step = [], 0
        # A character that lasts for several steps counts once.
        for output, same in itertools.groupby(guesses.argmax(axis=1)):
            steps = len(list(same))
            if output:
                x = area.x - margin + (step + steps / 2 - _LAG) * padded.shape[1] / len(guesses)
                confidence = float(guesses[step : step + steps, output].max())
                found.append((self.alphabet[output][0], x, confidence))
            step += steps
        return found
