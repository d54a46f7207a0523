"""Decides whether `screen` or x264 encodes, by the bytes that each would spend.

Now and then it asks for a trial, in which both code the same change. A turn costs a
keyframe, so x264 gets one only once `screen` has wasted that much. It is pure: bytes and times in
the file go in, and decisions come out.
"""

from dataclasses import dataclass

# How many times x264's bytes `screen` may spend: before it loses its turn, and to get it back.
_TOO_COSTLY, _CHEAP_ENOUGH = 1.35, 1.15
_SMALL_BYTES = 16  # Differences of this size are those of headers, and say nothing.
# The bytes from one trial to the next, in keyframes. It grows while `screen` keeps winning.
_SHORTEST_WAIT, _LONGEST_WAIT = 0.25, 64.0
_SHORTEST_HOLD = 2.0  # Seconds after a film was last seen until `screen` is tried again.
_PAID_OFF = 10  # keyframes' worth of bytes, beside which the cost of two turns is small


@dataclass
class _Account:
    """What `screen` has spent on one kind of change."""

    growth: int  # of the wait, after a trial that `screen` wins
    wait: float = _SHORTEST_WAIT
    spent: int = 0  # since its last trial
    wasted: float = 0.0  # in the trials that it has lost in a row


class EncoderSelector:
    """Chooses between `screen`, which begins, and x264."""

    def __init__(self) -> None:
        self._keyframe_bytes = 0
        self._hold = _SHORTEST_HOLD
        self._has_had_film = False
        self._changed_at = self._film_seen_at = 0.0
        self._begin_turn(is_x264=False)

    def _begin_turn(self, is_x264: bool) -> None:
        self._is_x264, self._turn_bytes = is_x264, 0
        # A scroll must not use up the trials that a film beside it, or after it, needs.
        self._accounts = {True: _Account(growth=2), False: _Account(growth=8, wait=4.0)}
        self._account = self._accounts[True]

    def wants_x264(self, time: float) -> bool:
        """Returns whether it is x264's turn. `screen` gets the turn when the screen is still."""
        if self._is_x264 and time - self._changed_at >= self._hold:
            self.give_turn_to_screen()
        return self._is_x264

    def give_turn_to_screen(self) -> None:
        self._begin_turn(is_x264=False)

    def note_keyframe(self, size: int) -> None:
        self._keyframe_bytes = size
        self._turn_bytes += size

    def note_change(self, time: float, size: int, is_film_like: bool) -> None:
        """Notes the bytes of a frame that shows a change, and is no keyframe."""
        self._changed_at = time
        self._turn_bytes += size
        self._account = self._accounts[is_film_like]
        self._account.spent += size

    def wants_trial(self, time: float) -> bool:
        """Returns whether it is time to compare the two encoders on the next changes."""
        if self._is_x264:
            return time - self._film_seen_at >= self._hold
        return self._account.spent >= self._account.wait * self._keyframe_bytes

    def note_trial(self, time: float, screen: int, x264: int) -> None:
        """Notes the bytes that each has spent on the same change."""
        ratio, account = screen / (x264 + _SMALL_BYTES), self._account
        if self._is_x264:
            self._film_seen_at = time
            if ratio <= _CHEAP_ENOUGH:
                self.give_turn_to_screen()
        elif ratio <= _TOO_COSTLY:
            account.wait = min(account.growth * account.wait, _LONGEST_WAIT)
            account.spent, account.wasted = 0, 0.0
        else:
            # One trial may be a fluke, so it speaks only for the latest bytes.
            judged = min(account.spent, self._keyframe_bytes / 2)
            account.wasted += judged * (1 - 1 / ratio)
            account.spent, account.wait = 0, _SHORTEST_WAIT
            if account.wasted >= self._keyframe_bytes / 2:
                self._give_turn_to_x264(time)

    def _give_turn_to_x264(self, time: float) -> None:
        # A film that keeps coming back is waited for longer, until its turns no longer add up.
        came_back = self._has_had_film and self._turn_bytes < _PAID_OFF * self._keyframe_bytes
        self._hold = 2 * self._hold if came_back else _SHORTEST_HOLD
        self._has_had_film, self._film_seen_at = True, time
        self._begin_turn(is_x264=True)
