"""A source and its filters, as one thing that gives frames."""

from collections.abc import Sequence

from recorder.filters.base import Filter
from recorder.filters.fit import FitFilter
from recorder.filters.pointer import PointerFilter
from recorder.media.frame import Frame
from recorder.media.geometry import Size
from recorder.sources.base import Source


class Feed:
    def __init__(self, source: Source, filters: Sequence[Filter]) -> None:
        self.source = source
        self._filters = filters

    def poll(self, now: float) -> float:
        """Like the source's, but a filter can have news too."""
        news_at = self.source.poll(now)
        for filter in self._filters:
            news_at = min(news_at, filter.next_change)
        return news_at

    def capture(self, now: float, timeout: float | None = None) -> Frame:
        """Even if the source raises, the frame before stays as it was."""
        for filter in reversed(self._filters):
            filter.undo()
        try:
            frame = self.source.capture(now, timeout)
        except Exception:
            for filter in self._filters:
                filter.redo()
            raise
        for filter in self._filters:
            frame = filter.apply(frame)
        return frame


def screen_feed(source: Source, fit_into: Size | None = None, padded: bool = False) -> Feed:
    """The filters of a screen, in order. With `padded`, the converter makes an odd size even."""
    filters: list[Filter] = [PointerFilter()]
    if fit_into:
        filters.append(FitFilter(fit_into, padded))
    return Feed(source, filters)
