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
    """Keeps the latest frame of a source. Its damage adds up until `clear_damage` is called."""

    frame: Frame

    def __init__(self, source: Source, overlays: Sequence[Overlay] = ()) -> None:
        self.source, self._overlays = source, Overlays(overlays)
        self._unused_damage, self._damaged_at = NO_DAMAGE, 0.0
        self.source_damage = NO_DAMAGE  # of the last capture, without that of the overlays
        self.changed_at: float | None = None  # when something other than the pointer last changed
        self.pointer_moves = 0  # of a pointer that the compositor draws

    def poll(self, now: float) -> float:
        """Returns when to poll again at the latest. A time up to `now` asks for a capture."""
        return min(self.source.poll(now), self._overlays.next_change)

    def capture(self, now: float) -> bool:
        """Grabs a frame, and returns whether the picture has changed.

        If the source raises, the previous frame is still valid.
        """
        try:
            frame = self.source.capture(now)
        except PixelsNeeded:
            self.source.move_to_memory()
            frame = self.source.capture(now)
        self.pointer_moves += frame.is_pointer_move
        self.source_damage = frame.damage
        if frame.damage and not frame.is_pointer_move:
            self.changed_at = frame.clock
        self._overlays.place(frame)
        has_changed = bool(frame.damage)
        if self._unused_damage and not has_changed:
            frame.damage, frame.clock = self._unused_damage, self._damaged_at
        elif self._unused_damage and frame.size.rect not in frame.damage:
            frame.damage = self._unused_damage.plus(frame.damage)
        self.frame, self._unused_damage, self._damaged_at = frame, frame.damage, frame.clock
        return has_changed

    def clear_damage(self) -> None:
        """Call it once the frame has been used."""
        self.frame.damage = self._unused_damage = NO_DAMAGE
