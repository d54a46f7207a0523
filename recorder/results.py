"""What the verbs return. On the wire each is a JSON object with the same fields."""

from typing import Any

from msgspec import Struct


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
    notes: list[str] = []  # each slower route that it had to take
    pid: int | None = None
    reason: str | None = None  # why it ended
    error: str | None = None


class Status(Struct, kw_only=True):
    recordings: list[RecordingStatus]
    ended: list[RecordingStatus]  # the latest few, oldest first
    pid: int
    version: str


class Screenshot(Struct):
    output: str
    width: int
    height: int


class Monitor(Struct):
    number: int
    name: str
    region: str
    primary: bool = False


class Sources(Struct, kw_only=True):
    display: str
    size: str
    monitors: list[Monitor]


class Check(Struct):
    name: str
    verdict: str  # ok, note or fail
    detail: str
    remedy: str | None = None


Event = dict[str, Any]
