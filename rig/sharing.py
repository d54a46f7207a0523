"""What the tests of one worker share, since starting it anew costs more than most tests do."""

import contextlib
import shutil

import recorder
from rig.user import DESKTOP_PREFIXES, User
from rig.x11 import Xvfb


def _daemons_part(env):
    """The other variables travel with each request, so they need no new daemon."""
    return {name: value for name, value in env.items() if not name.startswith(DESKTOP_PREFIXES)}


class SharedUser(User):
    """A user whose daemon goes on from test to test. Each test finds an empty home.

    Its methods reach the daemon from this process, so this must have the user's environment.
    """

    def __init__(self):
        super().__init__()
        self._first_env, self._daemon = dict(self.env), None

    def _status(self):
        with contextlib.suppress(recorder.NoDaemonError), recorder.Client() as client:
            return client.status()
        return None

    def begin_test(self):
        if not self._status():
            self.start_daemon()
        status = self._status()
        self._daemon, self.ended_earlier = status.pid, status.ended

    def end_test(self):
        """Ends all that the test has begun, and returns what the daemon logged during it."""
        self.end_spawned()
        status = self._status()
        if status and status.pid == self._daemon:
            self._stop_recordings(status)
        else:  # The test has ended the daemon, and may have started one of its own.
            self.quit_daemon()
        logged = self.daemon_log()
        (self.sockets / "daemon.log").write_text("")
        for path in {*self.home.iterdir(), *self.runtime.iterdir()} - {self.runtime, self.sockets}:
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        used, self.env = self.env, dict(self._first_env)
        assert _daemons_part(used) == _daemons_part(self.env), "this test needs `own_daemon`"
        return logged

    def _stop_recordings(self, status):
        """One that ended by itself needs a `stop` too, or the daemon would report it later."""
        with recorder.Client() as client:
            for one in (*status.recordings, *status.ended):
                if one not in self.ended_earlier:
                    with contextlib.suppress(recorder.RecorderError):
                        client.stop(one.name)
            assert client.status().recordings == []


class SharedScreen:
    """Lends an X server of the default size, and keeps it unless the test has changed it."""

    def __init__(self):
        self._idle = []

    @contextlib.contextmanager
    def lend(self):
        screen = self._idle.pop() if self._idle else Xvfb()
        try:
            yield screen
        finally:
            if screen.reset():
                self._idle.append(screen)
            else:
                screen.close()

    def close(self):
        while self._idle:
            self._idle.pop().close()
