"""Uses `screen` for what desktops mostly do, and x264 while the picture moves like a film."""

import logging
import math
from collections.abc import Callable, Sequence

from recorder.encode.base import Encoder
from recorder.encode.screen import Activity, ScreenEncoder
from recorder.errors import OutputError
from recorder.media.frame import Picture
from recorder.media.packet import Packet

_MACROBLOCK = 16 * 16
_SMALL_FILM, _LARGE_FILM = 0.02, 0.25  # shares of the picture
_FEWEST_MACROBLOCKS = 48
# Each film-like frame adds to a score that drains with time, so turning pages stays low.
_SMALL_SCORE, _LARGE_SCORE, _LEAK_A_SECOND, _SCORE_LIMIT = 1.0, 2.5, 8.0, 8.0
_SHORTEST_HOLD, _LONGEST_HOLD = 2.0, 32.0
_SURVEY_INTERVAL, _FILM_GAP = 0.5, 0.3
log = logging.getLogger(__name__)


class Referee:
    """Decides whose turn it is. It is pure, and its times are in the file."""

    def __init__(self, pixels: int) -> None:
        self.is_film = False
        self._macroblocks = pixels / _MACROBLOCK
        self._least = max(_SMALL_FILM * self._macroblocks, _FEWEST_MACROBLOCKS)
        self._score, self._scored_at = 0.0, 0.0
        self._hold = _SHORTEST_HOLD  # how long a film must have been over
        self._film_at = self._large_change_at = self._returned_at = -math.inf

    def _is_like_film(self, activity: Activity) -> bool:
        return activity.unexplained >= max(self._least, activity.changed / 2)

    def note(self, time: float, activity: Activity) -> None:
        if not self._is_like_film(activity):
            return
        self._film_at = time
        if self.is_film:
            return
        is_large = activity.unexplained >= _LARGE_FILM * self._macroblocks
        self._score = max(0.0, self._score - _LEAK_A_SECOND * (time - self._scored_at))
        self._score += _LARGE_SCORE if is_large else _SMALL_SCORE
        self._scored_at = time
        if self._score >= _SCORE_LIMIT:
            # Each turn costs a keyframe, so a film that keeps coming back is waited for longer.
            came_back = time - self._returned_at < _LONGEST_HOLD / 2
            self._hold = min(2 * self._hold, _LONGEST_HOLD) if came_back else _SHORTEST_HOLD
            self.is_film, self._score = True, 0.0

    def end_film_if_over(self, time: float) -> None:
        if self.is_film and time - self._film_at >= self._hold:
            self.is_film, self._returned_at = False, time

    def wants_survey(self, time: float, damaged_pixels: int) -> bool:
        """During a film: whether this frame is worth a look."""
        if not self.is_film or damaged_pixels < self._least * _MACROBLOCK:
            return False
        before, self._large_change_at = self._large_change_at, time
        return time - before <= _FILM_GAP and self.is_in_doubt(time)

    def is_in_doubt(self, time: float) -> bool:
        return time - self._film_at >= _SURVEY_INTERVAL


class HandoverEncoder(Encoder):
    """Each turn begins with a keyframe. x264 is open only during its own, since it is large."""

    def __init__(self, screen: ScreenEncoder, open_x264: Callable[[], Encoder]) -> None:
        super().__init__(screen.name, screen.track, screen.settings)
        self._screen, self._open_x264 = screen, open_x264
        self._x264: Encoder | None = None
        self._referee = Referee(screen.settings.size.rect.area)
        self._tick_seconds = float(screen.settings.time_base)
        self._is_surveying = False  # whether `screen` has seen the picture before this one
        self._may_hand_over = self.repeats_alone = True

    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]:
        return self.encode_lanes(picture, [keyframe])[0]

    def encode_lanes(self, picture: Picture, keyframes: Sequence[bool]) -> list[list[Packet]]:
        time = picture.tick * self._tick_seconds
        if self._x264:
            self._referee.end_film_if_over(time)
            self._survey(picture, time)
        if self._may_hand_over and self._referee.is_film != bool(self._x264):
            self._hand_over()
            keyframes = [True] * len(keyframes)
        if self._x264:
            return self._x264.encode_lanes(picture, keyframes)
        packets = self._screen.encode_lanes(picture, keyframes)
        self._referee.note(time, self._screen.activity)
        return packets

    def repeat(self, tick: int, keyframes: Sequence[bool]) -> list[list[Packet]]:
        return self._screen.repeat(tick, keyframes)

    def _survey(self, picture: Picture, time: float) -> None:
        pixels = sum(rect.area for rect in self._damage_of(picture))
        if self._referee.wants_survey(time, pixels):
            activity = self._screen.survey(picture)
            if self._is_surveying:
                self._referee.note(time, activity)
            self._is_surveying = True
        # The first of a row of surveys only shows `screen` a picture to compare the next with.
        self._is_surveying &= self._referee.is_in_doubt(time)

    def _hand_over(self) -> None:
        self._is_surveying = False
        if self._x264:
            self._x264.close()
            self._x264 = None
        else:
            try:
                x264 = self._open_x264()
                if x264.track != self.track:
                    raise OutputError("its header has changed")
                self._x264 = x264
            except OutputError as error:
                log.warning("x264 cannot take over, so films will be large: %s", error)
                self._may_hand_over = False
        at_work = self._x264 or self._screen
        self.name, self.repeats_alone = at_work.name, at_work.repeats_alone
        log.info("encoder: %s takes over", self.name)

    def add_threads(self) -> None:
        if self._x264:
            self._x264.add_threads()

    def close(self) -> list[Packet]:
        return self._x264.close() if self._x264 else []
