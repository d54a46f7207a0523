"""A source and its overlays, as one thing that gives frames."""

from collections.abc import Sequence

from recorder.config.spec import SourceSpec
from recorder.filters.overlay import Overlay, Overlays
from recorder.filters.pointer import PointerOverlay
from recorder.media.frame import NO_DAMAGE, Frame, PixelsNeeded
from recorder.sources.base import Source


def screen_overlays(spec: SourceSpec) -> list[Overlay]:
    """Returns the overlays that every picture of a screen gets, from the bottom to the top."""
    return [PointerOverlay()] if spec.cursor else []


class Feed:
    """Keeps the latest frame of a source. Its damage adds up until `mark_used` is called."""

    frame: Frame

    def __init__(self, source: Source, overlays: Sequence[Overlay] = ()) -> None:
        self.source, self._overlays = source, Overlays(overlays)
        self._unused: Frame | None = None  # the latest frame, if it has damage
        self.source_damage = NO_DAMAGE  # of the last capture, without that of the overlays
        self.has_own_change = False  # whether more than the pointer and overlays have changed

    def poll(self, now: float) -> float:
        """Returns when to poll again at the latest. A time up to `now` asks for a capture."""
        return min(self.source.poll(now), self._overlays.next_change)

    def capture(self, now: float, timeout: float | None = None) -> bool:
        """Grabs a frame, and returns whether the picture has changed.

        With a `timeout`, it first asks the display for its picture as it is now. If the source
        raises, the previous frame is still valid.
        """
        try:
            if timeout is not None:
                self.source.refresh(now, timeout)
            frame = self.source.capture(now)
        except PixelsNeeded as cause:
            self.source.move_to_memory(cause)
            frame = self.source.capture(now)
        self.source_damage = frame.damage
        self.has_own_change |= bool(frame.damage) and not frame.is_pointer_move
        self._overlays.place(frame)
        has_changed = bool(frame.damage)
        if before := self._unused:
            frame.is_pointer_move |= before.is_pointer_move
            if not has_changed:
                frame.damage, frame.clock = before.damage, before.clock
            elif frame.size.rect not in frame.damage:
                frame.damage = before.damage.plus(frame.damage)
        self.frame, self._unused = frame, frame if frame.damage else None
        return has_changed

    def mark_used(self) -> None:
        frame, self._unused, self.has_own_change = self.frame, None, False
        frame.damage, frame.is_pointer_move = NO_DAMAGE, False
