"""What the verbs return. On the wire each is a JSON object with the same fields."""

from typing import Any

import msgspec
from msgspec import Struct


class SoundLevel(Struct):
    name: str  # as it was asked for
    device: str | None  # None while there is none to listen to
    level: float  # the latest peak, in dBFS; -100 is silence


class StreamStatus(Struct):
    address: str  # without the path, which holds the key
    state: str  # connecting, live or reconnecting
    problem: str | None = None


class RecordingStatus(Struct, kw_only=True):
    name: str
    state: str = "starting"  # then recording or paused, stopping, and stopped or failed
    output: str | None = None
    duration: float = 0.0  # seconds of footage
    frames: int = 0
    dropped: dict[str, int] = {}  # by cause
    convert: str | None = None
    encoder: str | None = None
    width: int = 0
    height: int = 0
    bytes: int = 0
    source: str | None = None
    audio: list[SoundLevel] = []
    replay: float | None = None  # seconds in the buffer
    stream: StreamStatus | None = None
    waiting_for: str | None = None  # while it is starting
    notes: list[str] = []  # each slower route that it had to take
    pid: int | None = None
    reason: str | None = None  # why it ended
    error: str | None = None

    @classmethod
    def of(cls, fields: object) -> "RecordingStatus":
        return msgspec.convert(fields, cls)


class Saved(Struct):
    output: str
    duration: float
    frames: int
    bytes: int


class Mark(Struct):
    name: str  # of the recording
    label: str
    time: float  # in the recording


class Status(Struct, kw_only=True):
    recordings: list[RecordingStatus]
    ended: list[RecordingStatus]  # the latest few, oldest first
    pid: int
    version: str


class Screenshot(Struct):
    output: str
    width: int
    height: int
    notes: list[str]


class Monitor(Struct):
    number: int
    name: str
    region: str
    primary: bool = False


class Window(Struct):
    id: str
    title: str
    size: str


class SoundDevice(Struct):
    name: str
    description: str
    default_for: list[str]  # system, mic


class Sources(Struct, kw_only=True):
    display: str
    size: str | None  # the portal tells nothing until the user has agreed
    monitors: list[Monitor]
    windows: list[Window] = []
    audio: list[SoundDevice] = []


class Check(Struct):
    name: str
    verdict: str  # ok, note or fail
    detail: str
    remedy: str | None = None


Event = dict[str, Any]
