"""A desktop, a user and a daemon together: the steps that most tests take."""

from rig.video import Video
from rig.waiting import paced, until


class Stage:
    def __init__(self, desktop, user, client, *flags):
        self.desktop, self.user, self.client, self.flags = desktop, user, client, flags

    def start(self, *arguments):
        return self.user.json("start", *arguments, *self.flags)

    def stop(self, *arguments):
        return Video(self.user.run("stop", *arguments).stdout.removesuffix("\n"))

    def status(self, name=None):
        (status,) = self.client.status(name).recordings
        return status

    def play(self, numbers, rate=12, name=None):
        """Shows each number, and waits for a frame after each. So it does not test speed."""
        for number in paced(numbers, rate):
            frames = self.status(name).frames
            self.desktop.show(number)
            until(lambda frames=frames: self.status(name).frames > frames, interval=0.005)

    def run_for(self, seconds, name=None):
        """Let the recording grow by that much."""
        goal = self.status(name).duration + seconds
        until(lambda: self.status(name).duration >= goal, seconds + 20, interval=0.02)

    def ended(self, name=None):
        return until(lambda: self.client.status(name).ended, interval=0.02)[-1]
