"""A clock for the waits that a test controls, so that their timing is exact on any machine."""

import math
import time

from recorder.system.wakeup import wait_readable


class Timetable:
    """Stands in for the `time` module. Its time passes only while its owner sleeps or waits.

    The test's steps, such as drawing on the real X server, are taken when they are due.
    """

    def __init__(self, screen):
        self._painter = screen.painter
        self.now = time.monotonic()
        self.plan([], 1)

    def plan(self, steps, rate, first_after=None):
        """From now on it takes that many of the steps a second, the first after one interval."""
        self._steps, self._interval = iter(steps), 1 / rate
        self._due = self.now + (first_after or self._interval)
        self.last_step_at = None

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.wait_readable([], seconds)

    def wait_readable(self, descriptors, timeout):
        until = self.now + timeout + 1e-9  # Rounding must not leave a deadline just ahead.
        while True:
            # By its second answer to us, the server has sent all that it owed to other clients.
            self._painter.is_shown(), self._painter.is_shown()
            if readable := wait_readable(descriptors, 0):
                return readable
            if self._due > until:
                self.now = until
                return []
            if step := next(self._steps, None):
                self.now = self.last_step_at = self._due
                step()
            self._due = self._due + self._interval if step else math.inf
