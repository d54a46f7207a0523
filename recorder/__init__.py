"""Record the screen from Python. Names load on first use, so that a hotkey answers at once."""

from typing import TYPE_CHECKING

from recorder.errors import (
    CancelledError,
    CaptureError,
    DeadlineError,
    NoDaemonError,
    OutputError,
    OutputExistsError,
    RecorderError,
    StateError,
    UsageError,
)
from recorder.system.loading import on_first_use
from recorder.version import __version__

if TYPE_CHECKING:
    from recorder.api.footage import clip, find, review
    from recorder.api.foreground import Recording, record
    from recorder.api.frame_recorder import FrameRecorder
    from recorder.api.glrecorder import GLRecorder
    from recorder.api.looking import grab, wait_change, wait_still, wait_text
    from recorder.api.screen_frames import ScreenFrame, frames
    from recorder.footage.actions import Action, actions
    from recorder.footage.lookup import frame_at
    from recorder.results import Match, RecordingStatus, Status
    from recorder.rpc.client import Client
else:
    __getattr__ = on_first_use(
        __name__,
        Action="footage.actions",
        Client="rpc.client",
        FrameRecorder="api.frame_recorder",
        GLRecorder="api.glrecorder",
        Match="results",
        Recording="api.foreground",
        RecordingStatus="results",
        ScreenFrame="api.screen_frames",
        Status="results",
        actions="footage.actions",
        clip="api.footage",
        find="api.footage",
        frame_at="footage.lookup",
        frames="api.screen_frames",
        review="api.footage",
        wait_change="api.looking",
        wait_still="api.looking",
        wait_text="api.looking",
        grab="api.looking",
        record="api.foreground",
    )

__all__ = [
    "Action",
    "CancelledError",
    "CaptureError",
    "Client",
    "DeadlineError",
    "FrameRecorder",
    "GLRecorder",
    "Match",
    "NoDaemonError",
    "OutputError",
    "OutputExistsError",
    "RecorderError",
    "Recording",
    "RecordingStatus",
    "ScreenFrame",
    "StateError",
    "Status",
    "UsageError",
    "__version__",
    "actions",
    "clip",
    "find",
    "frame_at",
    "frames",
    "grab",
    "record",
    "review",
    "wait_change",
    "wait_still",
    "wait_text",
]
