"""`recorder record`: a recording in the foreground, perhaps around a command."""

import logging
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from typing import Any

from recorder import events
from recorder.api.foreground import Recording, warn_of_early_end
from recorder.api.virtual import VirtualDisplay, without_desktop
from recorder.cli.group import begin_log
from recorder.cli.printing import progress, show, wants_json, warn
from recorder.config import layers
from recorder.config.options import Options
from recorder.errors import RecorderError, UsageError
from recorder.process.recording import RecordingProcess
from recorder.process.supervisor import ForkServer
from recorder.results import Reason
from recorder.system.signals import STOP_SIGNALS, shell_status

RECORDING_FAILED = 125
_REFRESH_SECONDS = 0.25
log = logging.getLogger(__name__)


def _in_terminal_foreground() -> bool:
    with suppress(OSError), open("/dev/tty") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


class Foreground:
    def __init__(self, output: str | None, given: dict[str, Any], command: list[str]) -> None:
        self._output, self._given, self._command = output, given, command
        self._recording: Recording | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._signal: int | None = None

    def run(self) -> int:
        options = Options.parse(layers.merged(self._given))
        begin_log(options.verbose)
        if options.replay:
            raise UsageError(
                "only the daemon can save a replay: use `recorder start`, or --no-replay"
            )
        # A mistyped command must not cost the file that OUT replaces.
        if self._command and not shutil.which(program := self._command[0]):
            warn(f"cannot run {program}: it is not found, or not executable")
            return 126 if os.sep in program and os.path.exists(program) else 127
        for number in STOP_SIGNALS:
            # nohup's ignored SIGHUP stays so. The SIGINT that a shell ignores for `&` does not.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._on_signal)
        environment = without_desktop() if options.virtual else dict(os.environ)
        failure: RecorderError | None = None
        with ExitStack() as parts:
            fork_server = ForkServer(own_session=signal.getsignal(signal.SIGHUP) == signal.SIG_IGN)
            parts.callback(fork_server.close)
            try:
                display = VirtualDisplay(options.virtual) if options.virtual else None
                if display:
                    parts.callback(display.close)
                    environment = display.env
                self._start(fork_server, display)
            except RecorderError as error:
                if isinstance(error, UsageError) or not self._command:
                    raise
                warn(f"not recording: {error}")
                return self._run_command(environment) or RECORDING_FAILED
            exit_status = self._run_command(environment) if self._command else self._watch()
            assert self._recording
            try:
                self._recording.stop()
            except RecorderError as error:
                failure = error
        status = self._recording.process.final_status()
        log.info("ended (%s): %s", status.reason, progress(status))
        with suppress(OSError):  # After a hang-up there is no terminal to print to.
            show(status, [status.output])
            if failure:
                warn(failure)
        if exit_status or not failure:
            return exit_status
        return RECORDING_FAILED if self._command else 1

    def _start(self, fork_server: ForkServer, display: VirtualDisplay | None) -> None:
        self._recording = Recording(self._output, self._given, fork_server, display, self._tell)
        if self._signal:
            self._recording.process.begin_stop(Reason.SIGNAL)
        self._recording.process.wait_until_started()

    def _tell(self, process: RecordingProcess, event: events.Event) -> None:
        with suppress(OSError):
            if isinstance(event, events.Waiting):
                warn(f"waiting for {event.waiting_for}")
            elif isinstance(event, events.AudioLost):
                warn(f"audio lost: {event.cause}")
            elif isinstance(event, events.StreamLost):
                warn(f"stream lost: {event.cause}")
            elif event == events.Stopped(Reason.DURATION) and self._command:
                warn(f"the recording has ended before the command: {Reason.DURATION.in_words}")
            elif event != events.Stopped(Reason.SIGNAL):  # Whoever sent it knows.
                warn_of_early_end(process, event)

    def _on_signal(self, number: int, _: object) -> None:
        self._signal = number
        if self._recording:
            self._recording.process.send_stop(Reason.SIGNAL)
        # A Ctrl-C has reached the command already, and a second one may cut its clean-up short.
        if self._child and not (number == signal.SIGINT and _in_terminal_foreground()):
            self._child.send_signal(number)

    def _run_command(self, environment: dict[str, str]) -> int:
        if self._signal:
            return 128 + self._signal
        try:
            # With --json, our one value is all that standard output may hold.
            stdout = sys.stderr if wants_json() else None
            self._child = subprocess.Popen(
                self._command, env=environment, stdout=stdout, close_fds=False
            )
        except OSError as error:
            warn(f"cannot run {self._command[0]}: {error.strerror}")
            return 127 if isinstance(error, FileNotFoundError) else 126
        if self._signal:
            self._child.send_signal(self._signal)
        return shell_status(self._child.wait())

    def _watch(self) -> int:
        assert self._recording
        if sys.stderr.isatty():
            with suppress(OSError):
                while not self._recording.wait(_REFRESH_SECONDS):
                    sys.stderr.write(f"\r● {progress(self._recording.status())}\x1b[K")
                    sys.stderr.flush()
                sys.stderr.write(f"\r{progress(self._recording.status())}\x1b[K\n")
        self._recording.wait()
        return 0
