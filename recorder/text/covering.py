"""Works out which boxes hide the secrets in each picture of some footage.

The lines that read like a secret are the seeds. From each, the secret's pixels are followed
forwards and backwards in time, into the pictures in which too little of it shows to be read.
"""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence

from recorder.media.frame import Bytes
from recorder.media.geometry import Rect
from recorder.text.following import Follower, Template, with_underscores
from recorder.text.line import Line
from recorder.text.secrets import Secret
from recorder.text.seeds import find_seeds

_MOST_TEMPLATES = 8
_BACKWARD_BYTES = 48 << 20  # Video decodes only forwards, so the way back goes in such blocks.
_FORWARDS, _BACKWARDS = 1, -1
_BRIEF = 0.1  # A picture that stays for less than these seconds may be only half painted.


def _padded(box: Rect) -> Rect:
    """Accents, underscores and a video's blur reach a little past the letters."""
    across, down = box.height // 2 + 2, box.height // 4 + 2
    return Rect(box.x - across, box.y - down, box.width + 2 * across, box.height + 2 * down)


class Coverer:
    """Covers one secret in the pictures at `times`. `picture` decodes the one with that number."""

    def __init__(
        self,
        secret: Secret,
        lines: list[Line],
        times: Sequence[float],
        picture: Callable[[int], Bytes],
    ) -> None:
        self._lines, self._times, self._picture = lines, times, picture
        self._seeds = sorted(find_seeds(secret, lines, times), key=lambda seed: -seed.part.share)
        self._boxes: dict[int, list[Rect]] = defaultdict(list)
        self._half_hidden: dict[int, list[Follower]] = defaultdict(list)
        self._shifts: dict[int, set[tuple[int, int]]] = defaultdict(set)  # into each picture
        for line in lines:
            for (_, x, y), (time, new_x, new_y) in itertools.pairwise(line.path):
                self._shifts[bisect.bisect_left(times, time)].add((new_x - x, new_y - y))

    def covers(self) -> dict[int, list[Rect]]:
        """Returns the boxes to paint, by the number of the picture."""
        if not self._seeds:
            return {}
        shown = [(seed, frame) for seed in self._seeds for frame in seed.frames]
        for seed, frame in shown:
            self._add(frame, seed.box_at(self._times[frame]))
        self._look_in_unread_lines(self._templates())
        self._follow(_FORWARDS)
        self._follow(_BACKWARDS)
        for seed, frame in shown:
            self._add(frame, seed.full_box_at(self._times[frame]))
        self._cover_late_paint()
        return {frame: [*map(_padded, boxes)] for frame, boxes in self._boxes.items()}

    def _add(self, frame: int, box: Rect) -> bool:
        """Adds the box and returns True, unless one that is there hides as much."""
        boxes = self._boxes[frame]
        if is_new := not any(one.grown(one.height // 4).contains(box) for one in boxes):
            boxes.append(box)
        return is_new

    def _cover_late_paint(self) -> None:
        """Gives a brief picture the boxes of the one before, where a program may still paint."""
        for frame in range(len(self._times) - 2, 0, -1):
            if self._times[frame + 1] - self._times[frame] < _BRIEF:
                for box in self._boxes[frame - 1]:
                    self._add(frame, box)

    def _templates(self) -> list[Template]:
        """Returns the secret's pixels, in the few styles in which it has stayed longest."""
        whole = [seed for seed in self._seeds if seed.part.share >= 1]
        longest = sorted(whole, key=lambda seed: -len(seed.frames))[:_MOST_TEMPLATES]
        templates: list[Template] = []
        for seed in sorted(longest, key=lambda seed: seed.frames[0]):
            picture, box = self._picture(seed.frames[0]), seed.box_at(self._times[seed.frames[0]])
            template = Template(picture[with_underscores(picture, box).slices])
            if not any(map(template.is_like, templates)):
                templates.append(template)
        return templates

    def _look_in_unread_lines(self, templates: list[Template]) -> None:
        """Finds a secret by its pixels where it cannot be read, as when it is half out of view."""
        starts = ((frames[0], line) for line in self._lines if (frames := line.frames(self._times)))
        for frame, line in sorted(starts, key=lambda pair: pair[0]):
            box = line.box_at(self._times[frame])
            for template in templates:
                is_unread = not line.text or box.height < template.size.height
                if is_unread and box.width > 0.8 * template.size.width:
                    area = box.grown(template.size.height)
                    for found in template.search(self._picture(frame), area, with_ends=False):
                        if self._add(frame, found):
                            self._half_hidden[frame].append(Follower(template, found))

    def _follow(self, direction: int) -> None:
        picture = self._picture if direction == _FORWARDS else _Backwards(self._picture).picture
        starts: dict[int, dict[Rect, None]] = defaultdict(dict)
        for seed in self._seeds:
            last = seed.frames[::direction][-1]
            starts[last][seed.ink_box_at(self._times[last])] = None
        followers: list[Follower] = []
        for frame in range(len(self._times))[::direction]:
            moves = self._shifts[frame + (direction == _BACKWARDS)]
            shifts = [(direction * dx, direction * dy) for dx, dy in moves]
            # A follower ends where it meets another box, which has followers of its own.
            followers = [
                moved
                for follower in sorted(followers, key=lambda one: -one.box.area)
                for moved in follower.step(picture(frame), shifts)
                if self._add(frame, moved.box)
            ]
            for box in (with_underscores(picture(frame), one) for one in starts[frame]):
                followers.append(Follower(Template(picture(frame)[box.slices]), box))
            followers += self._half_hidden[frame]


class _Backwards:
    """Gives pictures in falling order, from a source that is quick only in rising order."""

    def __init__(self, picture: Callable[[int], Bytes]) -> None:
        self._source = picture
        self._block: dict[int, Bytes] = {}
        self._count = 2

    def picture(self, number: int) -> Bytes:
        if number not in self._block:
            self._block = {}
            for earlier in range(max(0, number + 1 - self._count), number + 1):
                self._block[earlier] = self._source(earlier).copy()
            self._count = max(1, _BACKWARD_BYTES // self._block[number].size)
        return self._block[number]
