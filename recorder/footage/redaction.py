"""Takes secrets out of a clip: out of its pictures, its marks and its keys."""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

from recorder.errors import OutputError
from recorder.footage.fit import Progress
from recorder.footage.frames import ROUNDING, LazyFrame, planes_of
from recorder.footage.lookup import Cursor
from recorder.footage.selection import Span
from recorder.footage.video import Video
from recorder.media.frame import Bytes
from recorder.media.geometry import Rect
from recorder.media.input import at_level, typed_text
from recorder.media.levels import InputLevel
from recorder.media.packet import Annotation, AnnotationType
from recorder.results import Covered
from recorder.text.covering import Coverer
from recorder.text.grey import GreyConverter, grey_of
from recorder.text.line import Line
from recorder.text.model import Model
from recorder.text.reader import TextReader
from recorder.text.secrets import Secret

REPLACEMENT = "[redacted]"
_ENDS_TYPING = ("Return", "KP_Enter", "Tab")
_CHECKED_LINES = 5000
_TELLING_LENGTH = 16  # This much of a long secret counts as readable, as half of a short one does.


class Cover(NamedTuple):
    """A box that hides a secret, or a part of it."""

    secret: int  # its place among those that were given
    box: Rect


class Redaction:
    """Call `read` for each stretch, and then ask for the covers. No message here names a secret."""

    def __init__(self, texts: Iterable[str], model: str | None, progress: Progress) -> None:
        self._secrets, self._progress = [Secret(text) for text in texts], progress
        self._reader = TextReader(Model(model), least_stay=0)
        for secret in self._secrets:
            self._reader.model.check_can_read(secret.query.phrase)
        self._covers: dict[str, dict[float, list[Cover]]] = {}  # by video, and by frame's time
        self._times: dict[str, list[float]] = {}
        self._typed: dict[tuple[str, float], set[int]] = {}  # what each key is a part of
        self._found: set[int] = set()  # the secrets that the clip would have held

    def read(self, spans: list[Span]) -> None:
        """Finds the secrets in spans that follow one another."""
        frames: list[tuple[Video, float]] = []
        times: list[float] = []
        offset, total = 0.0, sum(end - start for _, start, end in spans)
        self._reader.restart()
        self._read_keys(spans)
        for video, start, end in spans:
            for time, picture in _pictures(video, start, end):
                frames.append((video, time))
                times.append(max(offset + time - start, times[-1] + ROUNDING if times else 0))
                self._reader.update(picture, times[-1])
                self._progress("reading", times[-1] / total)
            offset += end - start
            video.close()
        cursor, converter = Cursor(spans[0].video), GreyConverter()

        def picture_at(number: int) -> Bytes:
            nonlocal cursor
            video, time = frames[number]
            if video is not cursor.video:
                cursor.video.close()
                cursor = Cursor(video)
            self._progress("following", number / len(frames))
            return converter.convert(planes_of(cursor.picture_at(time)))

        lines = self._reader.take(math.inf)
        for number, secret in enumerate(self._secrets):
            boxes = Coverer(secret, lines, times, picture_at).covers()
            for frame, (video, time) in enumerate(frames):
                known = self._covers.setdefault(video.path, {}).setdefault(time, [])
                known += (Cover(number, box) for box in boxes.get(frame, ()))
        self._times = {path: sorted(covers) for path, covers in self._covers.items()}

    def _read_keys(self, spans: list[Span]) -> None:
        """Notes the keys of each run of typing that holds a secret, wherever a clip cuts it."""
        run: list[tuple[str, Annotation]] = []
        events = [(video.path, one) for video, *ends in spans for one in video.inputs(*ends)]
        for path, event in events:
            run.append((path, event))
            if event.fields.get("key") in _ENDS_TYPING or event is events[-1][1]:
                typed = _typed_in([key for _, key in run])
                if secrets := {number for text in typed for number in self._secrets_in(text)}:
                    self._typed |= {(its, key.time): secrets for its, key in run}
                run = []

    def cleaned_events(self, video: Video, events: list[Annotation]) -> Iterator[Annotation]:
        """Takes the secrets out of marks. Keys that spell one become mere `typing`."""
        events = [
            one._replace(label=self.cleaned(one.label), fields=self.cleaned(dict(one.fields)))
            if one.type == AnnotationType.MARK
            else one
            for one in events
        ]
        for secrets, run in itertools.groupby(
            events, lambda one: self._typed.get((video.path, one.time))
        ):
            self._found.update(secrets or ())
            yield from at_level(run, InputLevel.SHORTCUTS if secrets else InputLevel.KEYS)

    def _covers_at(self, video: Video, time: float) -> list[Cover]:
        times = self._times[video.path]
        return self._covers[video.path][times[max(0, bisect.bisect(times, time + ROUNDING) - 1)]]

    def with_covers(self, video: Video, frames: Iterable[LazyFrame]) -> Iterator[LazyFrame]:
        for frame in frames:
            yield frame._replace(covers=[one.box for one in self._covers_at(video, frame.time)])

    def covered(self, spans: list[Span], region: Rect | None, speed: float = 1.0) -> list[Covered]:
        """Lists when each secret is covered in a clip of those spans and that region."""
        found: list[Covered] = []
        latest: dict[int, Covered] = {}
        offset = 0.0
        for video, start, end in spans:
            times = [start, *(one for one in self._times[video.path] if start < one < end), end]
            for since, until in itertools.pairwise(times):
                begins, ends = ((offset + time - start) / speed for time in (since, until))
                for cover in self._covers_at(video, since):
                    if not (box := cover.box.overlap(region or video.track.size.rect)):
                        continue
                    entry = latest.get(cover.secret)
                    if not entry or entry.time + entry.duration < begins - 2 * ROUNDING:
                        entry = Covered(cover.secret + 1, round(begins, 3), 0, box[:])
                        found.append(entry)
                        latest[cover.secret] = entry
                    entry.duration = round(ends - entry.time, 3)
            offset += end - start
        self._found.update(latest)
        return found

    def notes(self) -> list[str]:
        """Warns of each secret that was found nowhere. Call it last."""
        return [
            f"NOTHING WAS REDACTED for secret {number + 1}: that text was found nowhere in "
            "the clip. Check its spelling, and watch the clip before you share it"
            for number in range(len(self._secrets))
            if number not in self._found
        ]

    def _secrets_in(self, text: str) -> set[int]:
        return {number for number, secret in enumerate(self._secrets) if secret.parts(text)}

    def cleaned(self, value: Any) -> Any:
        """Returns a JSON value with each secret in it replaced."""
        if isinstance(value, dict):
            return {self.cleaned(key): self.cleaned(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.cleaned(item) for item in value]
        if value is None or isinstance(value, bool):
            return value
        if not (found := self._secrets_in(text := str(value))):
            return value
        self._found |= found
        for secret in self._secrets:
            for first, last, *_ in reversed(secret.parts(text)):
                text = f"{text[:first]}{REPLACEMENT}{text[last:]}"
        return text

    def check(self, path: str) -> None:
        """Reads a finished clip, and raises if a secret can still be read in it."""
        self._reader.restart()
        with closing(Video(path)) as video:
            for time, picture in _pictures(video, 0, video.duration):
                if self._reader.moves > _CHECKED_LINES:
                    self._refuse_secrets_in(self._reader.take(time))
                self._reader.update(picture, time)
                self._progress("checking", time / video.duration)
            self._refuse_secrets_in(self._reader.take(video.duration))

    def check_picture(self, bgrx: Bytes) -> None:
        self._reader.restart()
        self._reader.update(grey_of(bgrx), 0)
        self._refuse_secrets_in(self._reader.take(1))

    def _refuse_secrets_in(self, lines: list[Line]) -> None:
        for line, (number, secret) in itertools.product(lines, enumerate(self._secrets, 1)):
            for first, last, share, _ in secret.parts(line.text):
                start, end = line.times(first, last)
                if (share > 0.5 or last - first >= _TELLING_LENGTH) and start < end:
                    raise OutputError(
                        f"no file was written: secret {number} can still be "
                        f"read {start:.3f} s into the clip, at {line.box_at(start, first, last)}. "
                        "Cover that place with --mask, or leave that moment out"
                    )


def _pictures(video: Video, start: float, end: float) -> Iterator[tuple[float, Bytes]]:
    """Yields each picture that shows from `start` to `end`, with its time."""
    is_first, converter = True, GreyConverter()
    for frame in video.frames(start):
        if frame.time >= end and not is_first:
            return
        is_due = frame.end > start + ROUNDING or frame.end >= video.duration
        if is_due and (is_first or not frame.is_repeat):
            is_first = False
            yield frame.time, converter.convert(planes_of(frame.picture()))


def _typed_in(events: list[Annotation]) -> tuple[str, str]:
    """Returns all characters that were typed, and those that BackSpace has left."""
    typed = edited = ""
    for event in events:
        typed += typed_text(event)
        edited = (
            edited[:-1] if event.fields.get("key") == "BackSpace" else edited + typed_text(event)
        )
    return typed, edited
