"""Turns the moments that a user names into the spans of video that lie between them."""

import itertools
import math
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from recorder.config import moments, parsers
from recorder.config.moments import AtMark, AtText, Instant, Moment, Offset, OnClock, implied_zone
from recorder.errors import UsageError
from recorder.footage.archive import Archive, Place, local_time, max_skew
from recorder.footage.frames import ROUNDING
from recorder.footage.lookup import Cursor
from recorder.footage.video import Video
from recorder.media.geometry import Size
from recorder.media.wall_clock import Stretch

if TYPE_CHECKING:
    from recorder.footage.text_search import TextSearch

_SLACK = 1.0  # People type whole seconds, and a segment's name has no more.
_TYPO_REACH = 1800.0
_MOST_LISTED = 8
_MOST_DAYS = 3660
_FRAME = 1 / 60
_LONGEST_TICK = _FRAME + ROUNDING  # unless the rate is constant


class NotCovered(UsageError):
    """The footage does not show the moment that was asked for, which is `wall` if known."""

    def __init__(self, message: str, wall: float | None = None) -> None:
        super().__init__(message)
        self.wall = wall


class Span(NamedTuple):
    """The part of one video from `start` to `end`, in seconds."""

    video: Video
    start: float
    end: float


def runs(spans: list[Span]) -> Iterator[tuple[Video, list[Span]]]:
    """Groups the spans that go forward through one video, and so can be read in one pass."""
    run: list[Span] = []
    for span in spans:
        if run and (span.video is not run[-1].video or span.start < run[-1].end - ROUNDING):
            yield run[0].video, run
            run = []
        run.append(span)
    yield run[0].video, run


def parse_moment(text: str | None, source: str) -> Moment | None:
    try:
        return None if text is None else moments.parse(text, os.path.isdir(source))
    except ValueError as error:
        raise UsageError(f"{text!r}: {error}") from None


def _listed(words: list[str]) -> str:
    return ", ".join(words[:_MOST_LISTED]) + (", …" if words[_MOST_LISTED:] else "")


class Locator:
    """Finds moments in one archive."""

    def __init__(self, archive: Archive, source: str, search: "TextSearch | None" = None) -> None:
        """Only a moment that is given by a text needs the `search`."""
        self._archive, self._source, self._search = archive, source, search
        self._in_gap: float | None = None
        self.edge_gaps: list[tuple[float, float]] = []  # where the stretch begins or ends in a gap

    def place(
        self,
        moment: Moment,
        after: Place | None = None,
        is_end: bool = False,
        is_exact: bool = False,
    ) -> Place:
        """Finds a moment. Given `after`, a time with no day means the first one past it."""
        if isinstance(moment, Offset) and moment.is_relative and after:
            return self._moved(after, moment.seconds)
        if isinstance(moment, Offset):
            return self._at_offset(moment)
        if isinstance(moment, AtMark):
            return self._at_mark(moment.text, is_end)
        if isinstance(moment, AtText):
            return self._at_text(moment, after, is_end)
        walls = [moment.wall] if isinstance(moment, Instant) else self._walls(moment, after)
        # The slack only ever narrows the stretch.
        slack = 0.0 if is_exact else -_SLACK if is_end else _SLACK
        found = {
            wall: self._archive.places_at(wall) or self._archive.edge_near(wall, slack)
            for wall in walls
        }
        if len(covered := [wall for wall in walls if found[wall]]) > 1:
            raise UsageError(
                f"{self._source} shows that time more than once; give one of: "
                + _listed([local_time(wall) for wall in reversed(covered)])
            )
        if not covered:
            is_loose = isinstance(moment, Instant) and moment.is_from_now
            if (
                is_exact
                or walls[1:]
                or not (place := self._nearest_edge(walls[0], is_end, is_loose))
            ):
                raise self._not_covered(walls[-1])
            return place
        if len(places := found[covered[0]]) > 1:
            files = [f"{self._archive.paths[number]} at {at:.3f}" for number, at in places]
            raise UsageError(
                f"several videos show {local_time(covered[0])}; give one: {_listed(files)}"
            )
        return places[0]

    def _nearest_edge(self, wall: float, is_end: bool, is_loose: bool) -> Place | None:
        """Returns the nearest footage for a time that falls in a gap, such as a crash leaves.

        If it `is_loose`, a start may also lie before all the footage, and an end after it.
        """
        before, after = (self._archive.edge_near(wall, reach) for reach in (-math.inf, math.inf))
        if not (before and after) and not (is_loose and (before if is_end else after)):
            return None
        (place,) = before if is_end else after
        inside = place._replace(time=place.time - ROUNDING / 4) if is_end else place
        edge = self._archive.wall_at(inside)
        assert edge is not None
        self.edge_gaps.append((min(wall, edge), max(wall, edge)))
        self._in_gap = wall
        return place

    def _not_covered(self, wall: float) -> NotCovered:
        words = [f"{self._source} does not show {local_time(wall)}: {self._archive.coverage(wall)}"]
        words += map(str, list(self._archive.problems.values())[:1])
        return NotCovered("; ".join(words), wall)

    def _walls(self, moment: OnClock, after: Place | None) -> list[float]:
        now = time.time()
        if moment.day:
            days = [moment.day]
        else:
            if since := self._in_gap or (after and self._archive.wall_at(after)):
                # An end a little before the start is more likely a typo than the next day.
                return self._nearest(moment, since - _TYPO_REACH, 1)
            if moment.weekday is not None:
                return self._nearest(moment, now, -1)
            extent = self._archive.extent() or (now, now)
            first, last = (datetime.fromtimestamp(wall, moment.zone).date() for wall in extent)
            count = min(max(0, (last - first).days), _MOST_DAYS)
            days = [last - timedelta(back) for back in range(count, -1, -1)]
        if not (walls := [wall for day in days for wall in moment.walls_on(day)]):
            raise UsageError(f"there was no {moment.time} on {days[-1]}: the clocks went forward")
        return walls

    @staticmethod
    def _nearest(moment: OnClock, wall: float, direction: int) -> list[float]:
        today = datetime.fromtimestamp(wall, moment.zone).date()
        for day in (today + timedelta(direction * count) for count in itertools.count()):
            walls = [one for one in moment.walls_on(day) if direction * (one - wall) > 0]
            if walls and moment.weekday in (None, day.weekday()):
                return walls
        raise AssertionError

    def _at_offset(self, offset: Offset) -> Place:
        videos = self._archive.backwards() if offset.from_end else self._archive.videos()
        rest, last = offset.seconds, None
        for number, video in videos:
            if rest <= video.duration:
                return Place(number, video.duration - rest if offset.from_end else rest)
            rest -= video.duration
            last = Place(number, 0.0 if offset.from_end else video.duration)
        if not last:
            raise next(iter(self._archive.problems.values()))
        if offset.from_end or rest <= _SLACK:
            return last
        raise UsageError(
            f"{self._source} ends at {offset.seconds - rest:.3f} s, before {offset.seconds:g} s; "
            "for a time on the clock, give its day too, as in `today 14:02`"
        )

    def _at_mark(self, text: str, is_end: bool) -> Place:
        marks = [
            (mark.label or "", Place(number, mark.time))
            for number, video in self._archive.videos()
            for mark in video.marks
        ]
        wanted, shift = text, 0.0
        labels = {label for label, _ in marks}
        if text not in labels and (shifted := re.fullmatch(r"(.*\S)\s*([+-])\s*(\d.*)", text)):
            with suppress(ValueError):
                wanted, shift = shifted[1], float(f"{shifted[2]}{parsers.duration(shifted[3])}")
        places = [place for label, place in marks if label == wanted]
        places = places or [place for label, place in marks if label.strip() == wanted.strip()]
        if not places:
            known = _listed([repr(label) for label in dict.fromkeys(dict(marks))]) or "none"
            raise UsageError(f"{self._source} has no mark {text!r}; it has: {known}")
        if places[1:]:
            times = _listed([self._describe(place) for place in places])
            raise UsageError(f"{len(places)} marks are {wanted!r}; give the time of one: {times}")
        # A stretch that ends at a mark shows the mark's own frame.
        return self._moved(places[0], shift + (_FRAME if is_end and not shift else 0))

    def _at_text(self, moment: AtText, after: Place | None, is_end: bool) -> Place:
        assert self._search
        query, since = self._search.query(moment.query), after or Place(0, -math.inf)
        numbers = range(since.number, len(self._archive.paths))
        for number, matches in self._search.matches(query, self._archive, numbers):
            for match in matches:
                if (number, match.time) > since and self._archive.video(number):
                    shift = moment.shift + (_FRAME if is_end and not moment.shift else 0)
                    return self._moved(Place(number, match.time), shift)
        words = [f"{self._source} never shows that text" + (" after the start" if after else "")]
        raise NotCovered("; ".join(words + [*map(str, self._archive.problems.values())][:1]))

    def around(self, spans: list[Span], seconds: float) -> list[Span]:
        """Returns spans that follow one another, with that much more footage at both ends."""
        first, last = (self._archive.paths.index(span.video.path) for span in (spans[0], spans[-1]))
        start, end = Place(first, spans[0].start), Place(last, spans[-1].end)
        return self._between(self._moved(start, -seconds), self._moved(end, seconds))

    def _describe(self, place: Place) -> str:
        if len(self._archive.paths) > 1 and (wall := self._archive.wall_at(place)) is not None:
            return local_time(wall)
        return f"{place.time:.3f}"

    def _moved(self, place: Place, seconds: float) -> Place:
        """Moves a place by that many seconds of footage, at most to an end of the archive."""
        number, at = place.number, place.time + seconds
        if at < 0:
            for number, video in self._archive.videos(reversed(range(place.number))):  # noqa: B007
                if (at := at + video.duration) >= 0:
                    break
            return Place(number, max(at, 0.0))
        for number, video in self._archive.videos(range(place.number, len(self._archive.paths))):
            place = Place(number, min(at, video.duration))
            if (at := at - video.duration) <= ROUNDING + _FRAME:
                break
        return place

    def _past_a_pause(self, place: Place) -> Place:
        """Moves a start past the last frame before a pause, whose one tick reaches beyond it."""
        video = self._archive.video_at(place)
        one_frame = float(1 / video.track.fps)
        for stretch in video.stretches[1:]:
            if 0 <= place.time - stretch.start < max(one_frame, _LONGEST_TICK):
                frame = Cursor(video).frame_at(stretch.start)
                length = frame.end - frame.time
                if length <= _LONGEST_TICK or abs(length - one_frame) <= ROUNDING:
                    return place._replace(time=max(place.time, frame.end))
        return place

    def ends(self, start: Moment | None, end: Moment | None) -> tuple[Place, Place]:
        first = self._past_a_pause(self.place(start or Offset(0)))
        if isinstance(start, OnClock) and isinstance(end, OnClock) and not end.zone:
            wall = self._in_gap or self._archive.wall_at(first)
            assert wall is not None
            end = end._replace(zone=implied_zone(start, wall, end))
        last = self.place(end or Offset(0, from_end=True), first if start else None, is_end=True)
        return first, last

    def _between(self, first: Place, last: Place) -> list[Span]:
        spans = [
            Span(
                video,
                first.time if number == first.number else 0.0,
                last.time if number == last.number else video.duration,
            )
            for number, video in self._archive.videos(range(first.number, last.number + 1))
        ]
        return [span for span in spans if span.end - span.start > ROUNDING]

    def spans(self, start: Moment | None, end: Moment | None) -> list[Span]:
        first, last = self.ends(start, end)
        if not (spans := self._between(first, last)):
            if self._in_gap:
                raise self._not_covered(self._in_gap)
            raise UsageError(
                f"the stretch is empty: it begins at {self._describe(first)}, "
                f"and ends at {self._describe(last)}"
            )
        if not self._archive.is_series:
            self._refuse_overlaps(spans)
        return spans

    def _refuse_overlaps(self, spans: list[Span]) -> None:
        for one, following in itertools.pairwise(span.video for span in spans):
            if one.clock and (following.start or 0) < one.clock.stretches[-1].wall_end - _SLACK:
                raise UsageError(f"{one.path} and {following.path} overlap: give one of them")


def choose(
    archives: list[Archive], source: str, moment: Moment | None, search: "TextSearch | None" = None
) -> Archive:
    """Returns the one series that shows the moment, and raises if none or several do."""
    if len(archives) == 1:
        return archives[0]
    showing, refusals = [], []
    for archive in archives:
        try:
            if isinstance(moment, Instant | OnClock | AtMark | AtText):
                Locator(archive, f"the series {archive.name} in {source}", search).place(moment)
            showing.append(archive)
        except UsageError as refusal:
            refusals.append(str(refusal))
    if not showing:
        raise NotCovered("; ".join(refusals[:_MOST_LISTED]))
    if showing[1:]:
        names = _listed([archive.name for archive in showing])
        raise UsageError(
            f"several videos in {source} show that; pick a series with --name: {names}"
        )
    return showing[0]


class Jump(NamedTuple):
    """A point in a sequence of spans at which the wall clock jumps."""

    time: float  # from the start of the first span
    wall_before: float
    wall_after: float
    is_cut: bool = False  # whether it only leaves out footage, and no pause or gap


def jumps(spans: list[Span]) -> Iterator[Jump]:
    offset, reached = 0.0, None
    before: tuple[Video, Stretch] | None = None
    for video, start, end in spans:
        for stretch in video.stretches:
            if stretch.start < end and stretch.end > start:
                begin = max(start, stretch.start)
                wall = stretch.wall_start + begin - stretch.start
                if before and reached is not None:
                    slack = max_skew(video, before[0]) if video is not before[0] else 0.0
                    is_gapless = abs(stretch.wall_start - before[1].wall_end) < slack
                    is_cut = (stretch is before[1] or is_gapless) and wall >= reached - slack
                    if abs(wall - reached) >= slack:
                        yield Jump(offset + begin - start, reached, wall, is_cut)
                reached, before = wall + min(end, stretch.end) - begin, (video, stretch)
        if reached is not None and not video.clock:
            reached += end - start
        offset += end - start


def resizes(spans: list[Span]) -> Iterator[float]:
    """Yields the times, from the start of the first span, at which the source is resized."""
    offset = 0.0
    before: tuple[Size | None, Size | None] = None, None
    for video, start, end in spans:
        sizes = video.track.size, video.source_size_at(start)
        if any(old and new and old != new for old, new in zip(before, sizes, strict=True)):
            yield offset
        inside = [at for at, _ in video.resizes if start + ROUNDING < at < end - ROUNDING]
        yield from (offset + at - start for at in inside)
        before = video.track.size, video.source_size_at(max([start, *inside]))
        offset += end - start
