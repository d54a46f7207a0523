"""`recorder record`: a recording in the foreground, perhaps around a command."""

import logging
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, suppress
from typing import Any

import click

from recorder import events
from recorder.api.foreground import Recording, resolve_foreground, warn_of_early_end
from recorder.api.virtual import VirtualDisplay, without_desktop
from recorder.cli import hotkey, printing
from recorder.cli.group import begin_log
from recorder.cli.printing import progress, show, stdout_is_taken, wants_json, warn
from recorder.config import paths
from recorder.config.parsers import ACTIVE, WINDOW_ID
from recorder.config.spec import Owner
from recorder.errors import CancelledError, RecorderError, StateError, UsageError
from recorder.process.recording import RecordingProcess
from recorder.process.supervisor import ForkServer
from recorder.results import Reason
from recorder.system.signals import STOP_SIGNALS, shell_status

RECORDING_FAILED = 125
_USUAL_WIDTH = 80
_REFRESH_SECONDS, _POLL_SECONDS = 0.25, 0.05
_START_SECONDS, _EXIT_SECONDS = 5.0, 2.0
log = logging.getLogger(__name__)


def _in_terminal_foreground() -> bool:
    with suppress(OSError), open("/dev/tty") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _ignore_stop_signals() -> None:
    """Protects the exit status from a late Ctrl-C, since Python drops its handlers as it exits."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


class RecordCommand:
    """One run of `recorder record`: the recording, the user's COMMAND, and the signals."""

    def __init__(self, output: str | None, given: dict[str, Any], command: list[str]) -> None:
        self._output, self._given, self._command = output, given, command
        self._options, _ = resolve_foreground(output, given)
        click.get_current_context().meta["is_virtual"] = bool(self._options.virtual)
        self._environment = without_desktop() if self._options.virtual else dict(os.environ)
        self._recording: Recording | None = None
        self._start_settled = threading.Event()
        self._child: subprocess.Popen[bytes] | None = None
        self._signal: int | None = None

    def _check(self) -> None:
        options, given = self._options, self._given
        if options.replay:
            raise UsageError(
                "only the daemon can save a replay: use `recorder start`, or --no-replay"
            )
        if given.get("wm") and not options.virtual:
            raise UsageError("--wm needs --virtual")
        if options.select and options.virtual:
            raise UsageError("nobody can --select on a --virtual display")
        if given.get("keep") and options.keep == "failed" and not self._command:
            raise UsageError("--keep failed needs a COMMAND after --")
        printing.keep_stdout_for(self._output)

    def run(self) -> int:
        begin_log(self._options.verbose)
        self._check()
        # A mistyped command must not cost the file that OUT replaces.
        if self._command and not shutil.which(program := self._command[0]):
            warn(f"cannot run {program}: it is not found, or not executable")
            return 126 if os.sep in program and os.path.exists(program) else 127
        for number in STOP_SIGNALS:
            # Under nohup, SIGHUP stays ignored. A shell's `&` ignores SIGINT, but we handle that.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._on_signal)
        with ExitStack() as parts:
            parts.callback(_ignore_stop_signals)
            try:
                self._start(parts)
            except RecorderError as error:
                is_users_doing = isinstance(error, UsageError | CancelledError)
                if not self._command or (is_users_doing and not self._child):
                    raise
                self._recording = None
                self._start_settled.set()
                warn(f"not recording: {error}")
                return self._run_command() or RECORDING_FAILED
            return self._finish(self._run_command() if self._command else self._watch())

    def _start(self, parts: ExitStack) -> None:
        options, display, owner = self._options, None, None
        own_session = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        fork_server = parts.enter_context(closing(ForkServer(own_session, stdout_is_taken())))
        control = self._offer_control(parts) if self._command else None
        if options.virtual:
            display = parts.enter_context(closing(VirtualDisplay(options.virtual, options.wm)))
            self._environment |= {key: display.env[key] for key in ("DISPLAY", "XAUTHORITY")}
        window = options.window
        # A title means a window of the command, so the command must run before the recording can.
        if control and window and window != ACTIVE and not WINDOW_ID.fullmatch(window):
            self._spawn()
            if not self._child:
                raise StateError("the command did not start")
            owner = Owner(self._child.pid, f"{paths.CONTROL_VARIABLE}={control}")
        recording = Recording(
            self._output, self._given, fork_server, display, self._on_event, owner
        )
        self._recording = recording
        if self._signal:
            recording.process.begin_stop(Reason.SIGNAL)
        while self._child and not recording.process.start_settled.wait(_POLL_SECONDS):
            if self._child.poll() is not None:
                recording.close()
                if not recording.process.began:
                    raise StateError(
                        f"the command opened no window {options.window!r}. For another program's "
                        "window, give its id, as `recorder sources` lists it"
                    )
        printing.tell_window(recording.process.wait_until_started())
        self._start_settled.set()

    def _offer_control(self, parts: ExitStack) -> str:
        from recorder.api.control import ControlSocket

        def started() -> Recording | None:
            self._start_settled.wait(_START_SECONDS)  # The command may come before its window.
            return self._recording

        path = str(parts.enter_context(closing(ControlSocket(started))).path)
        parts.callback(self._start_settled.set)
        self._environment[paths.CONTROL_VARIABLE] = path
        return path

    def _finish(self, exit_status: int) -> int:
        assert self._recording
        failure: RecorderError | None = None
        has_passed = self._command and not (exit_status or self._signal)
        try:
            if has_passed and self._options.keep == "failed":
                self._recording.delete()
            else:
                self._recording.stop()
        except RecorderError as error:
            failure = error
        status = self._recording.process.final_status()
        log.info("ended (%s): %s", status.reason, progress(status))
        with suppress(OSError):  # After a hang-up there is no terminal to print to.
            show(status, [status.output])
            if failure:
                warn(failure)
        if failure:
            hotkey.tell("The recording has failed", str(failure), status.output)
        else:
            hotkey.tell_saved(status.output)
        if exit_status or not failure:
            return exit_status
        return RECORDING_FAILED if self._command else 1

    def _on_event(self, process: RecordingProcess, event: events.Event) -> None:
        with suppress(OSError):
            if isinstance(event, events.Waiting):
                warn(f"waiting for {event.waiting_for}")
            elif isinstance(event, events.Started) and self._options.delay:
                warn(printing.HAS_BEGUN)
            elif isinstance(event, events.AudioLost):
                warn(f"audio lost: {event.cause}")
            elif isinstance(event, events.StreamLost):
                warn(f"stream lost: {event.cause}")
            elif event == events.Stopped(Reason.DURATION) and self._command:
                warn(f"the recording has ended before the command: {Reason.DURATION.in_words}")
            elif event == events.Stopped(Reason.WINDOW_CLOSED) and process.spec.source.owner:
                # A program closes its window just before it exits, so warn only if it lives on.
                timer = threading.Timer(_EXIT_SECONDS, warn_of_early_end, (process, event))
                timer.daemon = True
                timer.start()
            elif event != events.Stopped(Reason.SIGNAL):  # Whoever sent it knows.
                warn_of_early_end(process, event)

    def _on_signal(self, number: int, _: object) -> None:
        self._signal = number
        if self._recording:
            self._recording.process.send_stop(Reason.SIGNAL)
        # A Ctrl-C has reached the command already, and a second one may cut its clean-up short.
        if self._child and not (number == signal.SIGINT and _in_terminal_foreground()):
            self._child.send_signal(number)

    def _spawn(self) -> int:
        """Starts COMMAND. Returns 0, or the exit status to report if it was not started."""
        if self._signal:
            return 128 + self._signal
        try:
            # Standard output may hold only our one JSON value, or the video.
            stdout = sys.stderr if wants_json() or stdout_is_taken() else None
            self._child = subprocess.Popen(
                self._command, env=self._environment, stdout=stdout, close_fds=False
            )
        except OSError as error:
            warn(f"cannot run {self._command[0]}: {error.strerror}")
            return 127 if isinstance(error, FileNotFoundError) else 126
        if self._signal:
            self._child.send_signal(self._signal)
        return 0

    def _run_command(self) -> int:
        refusal = 0 if self._child else self._spawn()
        return shell_status(self._child.wait()) if self._child else refusal

    def _watch(self) -> int:
        assert self._recording
        if sys.stderr.isatty():
            with suppress(OSError):
                while not self._recording.wait(_REFRESH_SECONDS):
                    width = os.get_terminal_size(sys.stderr.fileno()).columns or _USUAL_WIDTH
                    line = printing.live_line(self._recording.status(), width - 1)
                    sys.stderr.write(f"\r{line}\x1b[K")
                    sys.stderr.flush()
                sys.stderr.write(f"\r{progress(self._recording.status())}\x1b[K\n")
        self._recording.wait()
        return 0
