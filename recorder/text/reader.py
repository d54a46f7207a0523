"""Follows the lines on a screen from picture to picture, and reads each of them once.

It looks only where the picture has changed. A line that has moved or come back is known by its
pixels, and a counter by its digits' shapes, so the model sees only what is new.
"""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from msgspec.structs import replace

from recorder import _native
from recorder.media.frame import Bytes, size_of
from recorder.media.geometry import Rect, bounds, clipped, joined
from recorder.text.catalogue import Catalogue, noise_limit
from recorder.text.counters import Counter
from recorder.text.layout import find_lines
from recorder.text.line import Line
from recorder.text.model import Model, Reading

LEAST_STAY = 0.28  # What stays for 0.3 s is read, and frames have whole ticks.
_NOISE = 20, 4  # in one pixel, and in the mean of a block
_CONTEXT = 32  # Around a change, this much more is needed to tell a border from a letter.
_CATALOGUE_BYTES = 24 << 20


@dataclass(eq=False)
class _Track:
    """A line that is on screen. It may move, and parts of it may change."""

    box: Rect
    pixels: Bytes
    since: Any  # for each column, the time from which it has been as it is
    path: list[tuple[float, int, int]]
    unread_since: float  # the oldest change that no reading has seen; infinite if there is none
    read_at: float = -math.inf
    line: Line | None = None  # its latest reading
    counter: Counter = field(default_factory=Counter)

    def move(self, time: float, box: Rect) -> None:
        if box != self.box:
            self.path.append((time, box.x, box.y))
            if self.line:
                _, x, y = self.line.path[-1]
                self.line.path.append((time, x + box.x - self.box.x, y + box.y - self.box.y))
            self.box = box

    def change(self, time: float, box: Rect, before: Bytes, picture: Bytes) -> None:
        """Takes a new picture of the line in the same place. Unchanged columns keep their times."""
        both, self.pixels = bounds([self.box, box]), picture[box.slices].copy()
        difference = cv2.absdiff(before[both.slices], picture[both.slices]).max(axis=0)
        is_changed = difference > noise_limit(self.pixels)
        since = np.full(both.width, time)
        since[self.box.x - both.x : self.box.right - both.x] = self.since
        since[is_changed] = time
        self.since = since[box.x - both.x : box.right - both.x]
        if line := self.line:
            left = line.path[-1][1] - both.x
            for number, columns in enumerate(_columns_of(line.edges, left)):
                if line.ends[number] > time and is_changed[columns].any():
                    line.ends[number] = time
        self.path = [(at, x + box.x - self.box.x, y + box.y - self.box.y) for at, x, y in self.path]
        self.box = box
        self.unread_since = float(self.since[self.since > self.read_at].min(initial=time))


def _columns_of(edges: list[int], left: int = 0) -> list[slice]:
    """Returns each character's columns, less the first, where a caret or a neighbour may reach."""
    starts = (min(start + 1, end - 1) for start, end in itertools.pairwise(edges))
    return [
        slice(max(0, left + start), max(1, left + end))
        for start, end in zip(starts, edges[1:], strict=True)
    ]


def _is_same_place(one: Rect, other: Rect) -> bool:
    shared = one.overlap(other)
    return bool(shared and shared.height > 0.5 * max(one.height, other.height))


class TextReader:
    """Give it each picture with `update`, and take what it has read with `take`."""

    def __init__(self, model: Model, least_stay: float = LEAST_STAY) -> None:
        self.model, self._least_stay = model, least_stay
        self._known: Catalogue[Reading] = Catalogue(_CATALOGUE_BYTES)
        self.restart()

    def restart(self) -> None:
        """Begins other footage. The lines that it knows by their pixels stay known."""
        self._picture: Bytes = np.zeros((0, 0), np.uint8)
        self._tracks: list[_Track] = []
        self._closed: list[Line] = []
        self._time = 0.0
        self.moves = 0  # since the last `take`, as a measure of what that will return

    def recall(self, picture: Bytes, lines: list[Line]) -> None:
        """Takes lines that were read in this picture before, so that they are not read again."""
        for line in lines:
            pixels = picture[line.box_at(math.inf).slices].copy()
            self._known.add(pixels, Reading(line.text, line.edges))

    def update(self, picture: Bytes, time: float) -> None:
        """Takes the next grey picture. First it reads what has stayed long enough in the last."""
        for track in self._tracks:
            if time - track.unread_since >= self._least_stay:
                self._read(track)
        is_first, self._time = picture.shape != self._picture.shape, time
        if is_first:
            for track in self._tracks:
                self._close(track, time)
            self._picture, self._tracks = np.zeros_like(picture), []
            changes = [size_of(picture).rect]
        else:
            changes = [Rect(*box) for box in _native.differences(self._picture, picture, _NOISE)]
        if changes:
            changes = clipped(joined((one.grown(2) for one in changes), 16), size_of(picture).rect)
            self._follow(picture, changes)
        for change in changes:
            self._picture[change.slices] = picture[change.slices]
        if is_first:  # Its lines may have been there for long, in the segment before.
            for track in self._tracks:
                track.unread_since = time - self._least_stay

    def _follow(self, picture: Bytes, changes: list[Rect]) -> None:
        """Finds the lines anew where the picture has changed, and matches them with the old."""
        old: dict[_Track, None] = {}
        boxes: dict[Rect, None] = {}
        for change in changes:
            left, top, width, height = change
            near = [
                one
                for one in self._tracks
                if top - one.box.height < one.box.y < top + height
                and left - one.box.height - one.box.width
                < one.box.x
                < left + width + one.box.height
            ]
            affected = [change, *(one.box for one in near)]
            (area,) = clipped([bounds(affected).grown(_CONTEXT)], size_of(picture).rect)
            for box in (one.moved(area.x, area.y) for one in find_lines(picture[area.slices])):
                if change.overlap(box) or any(_is_same_place(box, one) for one in affected[1:]):
                    boxes[box] = None
            old |= dict.fromkeys(near)
        self._tracks = [one for one in self._tracks if one not in old]
        for box in self._match_unchanged(picture, old, list(boxes)):
            if track := next((one for one in old if _is_same_place(one.box, box)), None):
                del old[track]
                track.change(self._time, box, self._picture, picture)
            else:
                since, path = np.full(box.width, self._time), [(self._time, box.x, box.y)]
                track = _Track(box, picture[box.slices].copy(), since, path, self._time)
            self._tracks.append(track)
        for track in old:
            self._close(track, self._time)

    def _match_unchanged(
        self, picture: Bytes, old: dict[_Track, None], boxes: list[Rect]
    ) -> list[Rect]:
        """Takes the lines that have stayed or moved out of `old`. Returns the other boxes."""
        catalogue: Catalogue[_Track] = Catalogue(math.inf)
        for track in old:
            catalogue.add(track.pixels, track)
        pairs = [
            (math.dist(track.box[:2], place[:2]), number, track, place)
            for number, box in enumerate(boxes)
            for track, place in catalogue.find(picture, box)
        ]
        unmatched = dict(enumerate(boxes))
        for distance, number, track, place in sorted(pairs, key=lambda pair: pair[0]):
            if track in old and number in unmatched:
                del old[track], unmatched[number]
                track.move(self._time, place)
                self._tracks.append(track)
                self.moves += distance > 0
        return list(unmatched.values())

    def _reading_of(self, track: _Track) -> Reading:
        if reading := track.counter.read(track.pixels):
            return reading
        for reading, _ in self._known.find(self._picture, track.box):
            return reading
        reading = self.model.read(self._picture, track.box)
        self._known.add(track.pixels, reading)
        if track.line:
            track.counter.learn(track.pixels, reading)
        return reading

    def _read(self, track: _Track) -> None:
        text, edges = self._reading_of(track)
        edges = [min(edge, track.box.width) for edge in edges[:-1] or [0]] + [track.box.width]
        self._close(track, self._time)
        starts = [float(track.since[columns].max()) for columns in _columns_of(edges)]
        ends = [math.inf] * len(starts)
        track.line = Line(text, edges, starts, ends, track.box.height, list(track.path))
        track.read_at, track.unread_since = self._time, math.inf

    def _close(self, track: _Track, time: float) -> None:
        if line := track.line:
            self._closed.append(replace(line, ends=[min(end, time) for end in line.ends]))
            self.moves += 1

    def read_newest(self) -> bool:
        """Reads the unread line that has changed last. Returns False if all are read."""
        unread = (one for one in self._tracks if one.unread_since < math.inf)
        if track := max(unread, key=lambda one: one.unread_since, default=None):
            self._read(track)
        return track is not None

    def on_screen(self) -> list[Line]:
        """Returns the lines on screen that have been read, and forgets those that have gone."""
        self._closed.clear()
        for track in self._tracks:
            del track.path[:-1]
        return [one.line for one in self._tracks if one.line and one.unread_since == math.inf]

    def take(self, time: float) -> list[Line]:
        """Returns all lines up to `time`. Those that are still on screen begin anew there."""
        while self.read_newest():
            pass
        for track in self._tracks:
            self._close(track, time)
            track.since[:], track.path = time, [(time, *track.box[:2])]
            track.read_at = time
            if line := track.line:
                track.line = replace(line, starts=[time] * len(line.starts), path=list(track.path))
        lines, self._closed, self.moves = self._closed, [], 0
        return lines
