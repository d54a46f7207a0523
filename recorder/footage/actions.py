"""Each action in a recording, with the picture just before it and the settled one after it."""

import os
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from recorder.config.options import ClipOptions
from recorder.footage.archive import Archive, open_archives
from recorder.footage.effects import JoinedVideos
from recorder.footage.selection import choose
from recorder.media.frame import Bytes
from recorder.media.levels import InputLevel


class Action(NamedTuple):
    """One thing that the user did, with RGB pictures of the screen before and after it."""

    type: str  # click, drag, scroll, shortcut, text, typing or mark
    time: float  # in the file; for a folder, in all of its footage
    position: tuple[int, int] | None  # of the pointer, in the frame
    text: str | None  # what was typed, the shortcut, or the mark's label
    before: Bytes
    after: Bytes
    wall: float
    duration: float
    end_position: tuple[int, int] | None  # of a drag
    button: str | None
    scroll: tuple[int, int] | None  # steps to the right, and down
    data: Any  # of a mark
    modifiers: tuple[str, ...]  # the keys that were held: ctrl, alt, super or shift
    clicks: int | None  # 2 for a double click
    response: float | None  # seconds until the screen first changed, if it did


def _actions(archive: Archive, input: InputLevel | None) -> Iterator[Action]:
    with closing(archive):
        videos = [video for _, video in archive.videos()]
        for video in videos:
            video.checked_index()  # With a damaged index, the input would silently be missing.
        yield from _with_pictures(JoinedVideos(videos, input))


def _with_pictures(joined: JoinedVideos) -> Iterator[Action]:
    found = joined.gestures()
    effects = joined.effects(found)
    # Pictures are decoded in order of time, and kept until their action has both of its own.
    wanted = sorted(
        (
            (time, n, side)
            for n, effect in enumerate(effects)
            for side, time in enumerate(effect[:2])
        ),
        reverse=True,
    )
    pictures: dict[tuple[int, int], Bytes] = {}
    for number, gesture in enumerate(found):
        while (number, 1) not in pictures:
            time, whose, side = wanted.pop()
            pictures[whose, side] = joined.rgb(time)
        first, last = gesture.first, gesture.last
        yield Action(
            type=gesture.type,
            time=joined.in_footage(first.time),
            position=gesture.position,
            text=gesture.text,
            before=pictures.pop((number, 0)),
            after=pictures.pop((number, 1)),
            wall=first.wall,
            duration=round(last.time - first.time, 6),
            end_position=gesture.end_position,
            button=gesture.button,
            scroll=gesture.scroll,
            data=gesture.data,
            modifiers=gesture.modifiers,
            clicks=len(gesture.presses) or None,
            response=effects[number].response,
        )


def actions(
    path: str | os.PathLike[str], name: str | None = None, input: str | bool = "keys"
) -> Iterator[Action]:
    """Yields the actions in a recording, or in a folder of segments.

    `name` picks a series. `input` is the most that the actions tell, as for a clip.
    """
    path, level = os.path.abspath(path), ClipOptions.parse({"input": input}).input
    return _actions(choose(open_archives(path, name), path, None), level)
