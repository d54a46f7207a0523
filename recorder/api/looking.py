"""The screen as an array: now, or once it has settled or changed. Also waits for a text on it."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from recorder.api.virtual import VirtualDisplay
from recorder.config import layers
from recorder.config.options import PICTURE_OPTIONS, TARGETS, Options
from recorder.config.resolve import resolve_source
from recorder.config.spec import SourceSpec
from recorder.errors import UsageError
from recorder.media.frame import Bytes
from recorder.results import Match
from recorder.sources.base import SourceEnded
from recorder.system import logs
from recorder.text.extra import model_file
from recorder.tools.viewer import Viewer, to_rgb
from recorder.tools.watcher import Watcher

Duration = float | str | timedelta
_LOOK_OPTIONS = [*PICTURE_OPTIONS, "fps"]
_KEPT_SECONDS, _MOST_KEPT = 30.0, 4


class _Pool:
    """Keeps viewers open between calls, so that the next look costs only what has changed."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[tuple[object, Viewer, float]] = []  # each with its key, and its last use
        self._sweeper: threading.Thread | None = None

    def take(self, key: object) -> Viewer | None:
        with self._lock:
            places = [place for place, (its, _, _) in enumerate(self._idle) if its == key]
            return self._idle.pop(places[-1])[1] if places else None

    def give_back(self, key: object, viewer: Viewer) -> None:
        with self._lock:
            self._idle.append((key, viewer, time.monotonic()))
            if len(self._idle) > _MOST_KEPT:
                self._idle.pop(0)[1].close()
            if not self._sweeper:
                self._sweeper = threading.Thread(target=self._sweep, name="recorder", daemon=True)
                self._sweeper.start()

    def _sweep(self) -> None:
        """Closes idle viewers, since a desktop shows a sharing notice while one is open."""
        while True:
            time.sleep(_KEPT_SECONDS / 10)
            with self._lock:
                while self._idle and time.monotonic() - self._idle[0][2] > _KEPT_SECONDS:
                    self._idle.pop(0)[1].close()
                if not self._idle:
                    self._sweeper = None
                    return


_pool = _Pool()
os.register_at_fork(after_in_child=_pool.forget)  # The parent's connections are not the child's.


def _can_reuse(viewer: Viewer) -> bool:
    """Takes a new picture, and returns whether a new viewer would have shown the same thing."""
    try:
        viewer.look()
        return viewer.source.still_matches_spec()
    except (SourceEnded, UsageError):  # Another display or window may have that name by now.
        return False


class Screen:
    """Looks at the desktop, or at what a recording records."""

    def __init__(
        self, recorded: Mapping[str, Any] = {}, display: VirtualDisplay | None = None
    ) -> None:
        """`recorded` are a recording's options. Those of a call take their place, or add masks."""
        self._recorded = {key: one for key, one in recorded.items() if key in _LOOK_OPTIONS}
        self._recorded.pop("delay", None)
        self._display = display

    def _what_to_look_at(self, options: dict[str, Any]) -> tuple[Options, SourceSpec]:
        has_target = any(options.get(key) for key in TARGETS)
        kept = {k: v for k, v in self._recorded.items() if not (has_target and k in TARGETS)}
        if kept.get("select"):
            raise UsageError(
                "this recording's area was picked with the mouse, so give a region to look at"
            )
        chosen = Options.parse(layers.merged(kept | options, _LOOK_OPTIONS))
        spec = resolve_source(chosen)
        if options.get("mask") and "mask" in kept:
            own = resolve_source(Options.parse(layers.merged(self._recorded, _LOOK_OPTIONS)))
            spec = replace(
                spec,
                masks=spec.masks + own.masks,
                window_masks=spec.window_masks + own.window_masks,
            )
        if display := self._display:
            spec = replace(
                spec, display=display.name, authorization=display.authorization, is_virtual=True
            )
        return chosen, spec

    @contextlib.contextmanager
    def _viewer(self, options: dict[str, Any]) -> Iterator[Viewer]:
        """Lends a viewer that has just taken a picture."""
        chosen, spec = self._what_to_look_at(options)
        logs.be_verbose_if(chosen.verbose)
        viewer = _pool.take(key := (spec, chosen.size, layers.session()))
        try:
            if viewer and not _can_reuse(viewer):
                viewer.close()
                viewer = None
            if not viewer:
                viewer = Viewer(spec, chosen.size)
                viewer.look()
            yield viewer
        except BaseException:
            if viewer:
                viewer.close()
            raise
        _pool.give_back(key, viewer)

    def grab(self, **options: Any) -> Bytes:
        """Returns the screen as (height, width, 3) RGB. It takes the options of what to record."""
        with self._viewer(options) as viewer:
            return viewer.read(to_rgb)[0]

    def wait_still(
        self, duration: Duration = 0.3, timeout: Duration | None = None, **options: Any
    ) -> Bytes:
        """Returns the screen once it has not changed for `duration`.

        A caret and the pointer do not count. Raises DeadlineError after `timeout`.
        """
        seconds, limit = layers.seconds("duration", duration), layers.seconds("timeout", timeout)
        with self._viewer(options) as viewer:
            Watcher(viewer).wait_still(seconds or 0, limit)
            return viewer.read(to_rgb)[0]

    def wait_change(self, timeout: Duration | None = None, **options: Any) -> Bytes:
        """Returns the screen at its first change after this call. Carets and pointers are none."""
        limit = layers.seconds("timeout", timeout)
        with self._viewer(options) as viewer:
            Watcher(viewer).wait_change(limit)
            return viewer.read(to_rgb)[0]

    def wait_text(
        self, text: str, timeout: Duration | None = None, *, gone: bool = False, **options: Any
    ) -> Match | None:
        """Returns where the text is, once it is on the screen. With `gone`, waits until it is not.

        `text` is a phrase, `re:PATTERN` or `env:NAME`. Raises DeadlineError after `timeout`.
        """
        query, limit = layers.sought(text), layers.seconds("timeout", timeout)
        model = self._what_to_look_at(options)[0].text_model
        model_file(model)
        from recorder.tools.text_watcher import TextWatcher

        with self._viewer(options) as viewer:
            return TextWatcher(viewer, query, model).wait(limit, gone)


_desktop = Screen()
grab, wait_still, wait_change = _desktop.grab, _desktop.wait_still, _desktop.wait_change
wait_text = _desktop.wait_text
