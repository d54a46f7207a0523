"""A desktop, a user and a daemon together: the steps that most tests take."""

import contextlib
import time
from pathlib import Path

import numpy as np
from PIL import Image

from recorder.cli.group import given
from recorder.cli.main import recorder as commands
from rig.portal import Gnome
from rig.video import Video
from rig.waiting import paced, until

_HALF_A_TICK = 1 / 120  # A frame's time is rounded down to a sixtieth of a second.


def _options(verb, words):
    """Reads a command's arguments in this process, which spares the test a new interpreter."""
    with commands.commands[verb].make_context(verb, [*map(str, words)]) as context:
        return given(context.params)


class Stage:
    def __init__(self, desktop, user, client, *flags):
        """Each recording that it starts also gets `flags`."""
        self.desktop, self.user, self.client, self.flags = desktop, user, client, flags

    def start(self, *arguments):
        """Takes the arguments of `recorder start`, and returns the recording's status."""
        return self.client.start(**_options("start", [*arguments, *self.flags]))

    def record(self, *arguments):
        """Makes a recording that ends by itself, and returns its last status."""
        name = self.start(*arguments).name
        self.ended(name)
        return self.client.stop(name)

    def screenshot(self, *arguments):
        """Takes the arguments of `recorder screenshot`, and returns the picture as RGB."""
        made = self.client.screenshot(**_options("screenshot", arguments))
        return np.array(Image.open(made.output).convert("RGB"))

    def stop(self, name=None):
        return Video(self.client.stop(name).output)

    def status(self, name=None):
        (status,) = self.client.status(name).recordings
        return status

    @contextlib.contextmanager
    def change(self, name=None):
        """After the block, waits until the recording has taken the change that the block made."""

        def is_taken():
            now = self.status(name)
            return now.last_change != before.last_change and now.frames > before.frames

        before = self.status(name)
        yield
        try:
            until(is_taken)
        except TimeoutError:
            raise AssertionError(f"no change was recorded: {self.status(name)}") from None

    def show_just_before(self, number):
        """Shows the number, for the very next command to find.

        The portal's stream cannot be asked for a picture, so there that depends on the machine's
        speed. The test waits for the change instead.
        """
        with self.change() if isinstance(self.desktop, Gnome) else contextlib.nullcontext():
            self.desktop.show(number)

    @contextlib.contextmanager
    def overlay_change(self):
        """Like `change`, for the pointer and captions. The recording needs an index for that."""

        def count():
            lines = Path(f"{self.status().output}.jsonl").read_text().splitlines()
            return sum('"changed":[[' in line for line in lines)

        before = until(count)  # The first frame's row may come just after the start has returned.
        yield
        until(lambda: count() > before)

    def play(self, numbers, rate=12, name=None):
        """Shows each number, and waits until it is recorded. So it does not test speed."""
        for number in paced(numbers, rate):
            with self.change(name):
                self.desktop.show(number)

    def flash_and_beep(self, player, number, name=None):
        """Shows the number as the player beeps. Returns how long after the beep it was captured.

        That delay depends on the machine. A test shifts the picture by it, and then the two must
        be in step.
        """
        with player.beep() as heard_at, self.change(name):
            self.desktop.show(number)
        captured_at = self.status(name).last_change - time.time() + time.monotonic()
        return captured_at - heard_at - _HALF_A_TICK

    def run_for(self, seconds, name=None):
        """Lets the recording grow by that much. It says nothing of what has been captured."""
        goal = self.status(name).duration + seconds
        while (left := goal - self.status(name).duration) > 0:
            time.sleep(left)

    def wait_for_frames(self, count, name=None):
        """Waits until that many more frames are written. On a still screen they are heartbeats."""
        goal = self.status(name).frames + count
        until(lambda: self.status(name).frames >= goal, interval=0.03)

    def all_ended(self, name=None):
        """The recordings that have ended in this test. The daemon may have served others."""
        ended = self.client.status(name).ended
        return [one for one in ended if one not in self.user.ended_earlier]

    def ended(self, name=None):
        """Waits for a recording to end, and returns its last status."""
        return until(lambda: self.all_ended(name), interval=0.03)[-1]
