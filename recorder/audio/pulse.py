"""PulseAudio's and PipeWire's devices, through libpulse, which is loaded on first use."""

import ctypes
import os
import time
from contextlib import closing
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint8, c_uint32, c_uint64
from ctypes import c_void_p as handle
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from recorder.config.parsers import APP_PREFIX
from recorder.errors import CaptureError
from recorder.media.packet import SAMPLE_RATE, Samples
from recorder.results import AudioDevice
from recorder.system.liveness import PULSE_DEADLINE
from recorder.system.loading import declare

NO_AUTOSPAWN = 1
CONTEXT_READY, CONTEXT_FAILED = 4, 5
STREAM_READY, STREAM_FAILED = 2, 3
DONT_MOVE, ADJUST_LATENCY = 0x200, 0x2000
SOURCE_EVENTS, SINK_INPUT_EVENTS, SERVER_EVENTS = 0x2, 0x4, 0x80
FLOAT32LE = 5
SERVER_DEFAULT = 0xFFFFFFFF


class SampleSpec(ctypes.Structure):
    """libpulse's `pa_sample_spec`."""

    _fields_ = (("format", c_int), ("rate", c_uint32), ("channels", c_uint8))


class _BufferAttr(ctypes.Structure):
    _fields_ = tuple(
        (name, c_uint32) for name in ("maxlength", "tlength", "prebuf", "minreq", "fragsize")
    )


class _ServerInfo(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("user", "host", "version", "name")),
        ("spec", SampleSpec),
        ("default_sink", c_char_p),
        ("default_source", c_char_p),
    )


class _SourceInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("index", c_uint32),
        ("description", c_char_p),
        ("spec", SampleSpec),
        ("channel_map", c_int * 33),
        ("owner", c_uint32),
        ("volume", c_uint32 * 33),
        ("mute", c_int),
        ("sink_index", c_uint32),
        ("sink", c_char_p),  # This names the sink whose monitor it is.
    )


class _SinkInputInfo(ctypes.Structure):
    _fields_ = (
        ("index", c_uint32),
        ("name", c_char_p),
        *((name, c_uint32) for name in ("owner", "client", "sink_index")),
        ("spec", SampleSpec),
        ("channel_map", c_int * 33),
        ("volume", c_uint32 * 33),
        *((name, c_uint64) for name in ("buffer_usec", "sink_usec")),
        *((name, c_char_p) for name in ("resample_method", "driver")),
        ("mute", c_int),
        ("properties", handle),
    )


class _TimingInfo(ctypes.Structure):
    _fields_ = (
        ("seconds", ctypes.c_long),
        ("microseconds", ctypes.c_long),
        ("clocks_agree", c_int),
        *((name, c_uint64) for name in ("sink_usec", "source_usec", "transport_usec")),
        ("playing", c_int),
        ("write_index_corrupt", c_int),
        ("write_index", c_int64),
        ("read_index_corrupt", c_int),
        ("read_index", c_int64),
    )


OnServerInfo = ctypes.CFUNCTYPE(None, handle, POINTER(_ServerInfo), handle)
OnSourceInfo = ctypes.CFUNCTYPE(None, handle, POINTER(_SourceInfo), c_int, handle)
OnSinkInputInfo = ctypes.CFUNCTYPE(None, handle, POINTER(_SinkInputInfo), c_int, handle)
OnEvent = ctypes.CFUNCTYPE(None, handle, c_int, c_uint32, handle)

_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "strerror": (c_char_p, c_int),
    "mainloop_new": (handle,),
    "mainloop_get_api": (handle, handle),
    "mainloop_iterate": (c_int, handle, c_int, handle),
    "mainloop_free": (None, handle),
    "operation_get_state": (c_int, handle),
    "operation_unref": (None, handle),
    "context_new": (handle, handle, c_char_p),
    "context_connect": (c_int, handle, c_char_p, c_int, handle),
    "context_get_state": (c_int, handle),
    "context_errno": (c_int, handle),
    "context_get_server_info": (handle, handle, OnServerInfo, handle),
    "context_get_source_info_list": (handle, handle, OnSourceInfo, handle),
    "context_get_sink_input_info_list": (handle, handle, OnSinkInputInfo, handle),
    "proplist_gets": (c_char_p, handle, c_char_p),
    "stream_set_monitor_stream": (c_int, handle, c_uint32),
    "context_set_subscribe_callback": (None, handle, OnEvent, handle),
    "context_subscribe": (handle, handle, c_int, handle, handle),
    "context_disconnect": (None, handle),
    "context_unref": (None, handle),
    "stream_new": (handle, handle, c_char_p, POINTER(SampleSpec), handle),
    "stream_connect_record": (c_int, handle, c_char_p, handle, c_int),
    "stream_get_state": (c_int, handle),
    "stream_get_device_name": (c_char_p, handle),
    "stream_update_timing_info": (handle, handle, handle, handle),
    "stream_get_timing_info": (POINTER(_TimingInfo), handle),
    "stream_peek": (c_int, handle, POINTER(handle), POINTER(c_size_t)),
    "stream_drop": (c_int, handle),
    "stream_disconnect": (c_int, handle),
    "stream_unref": (None, handle),
}


@cache
def load() -> Any:
    """Returns the library, whose functions are named without their `pa_`. None of them waits."""
    try:
        library = ctypes.PyDLL("libpulse.so.0")
    except OSError:
        raise CaptureError("recording audio needs libpulse: sudo apt install libpulse0") from None
    declare(library, "pa_", _SIGNATURES)
    return library


_CARDS = ("alsa_", "bluez_")  # how the names of real outputs begin


class _ProgramStream(NamedTuple):
    """One stream that a program plays."""

    number: int
    names: tuple[str, ...]  # the name that the program gives itself, and that of its executable


class _Source(NamedTuple):
    name: str
    description: str
    sink: str  # whose monitor it is
    is_muted: bool


class Devices(NamedTuple):
    """The devices and the programs that an audio server has at one moment."""

    server: str
    listed: list[AudioDevice]
    by_name: dict[str, str]  # from each name that a user may give, to the source
    muted: set[str]
    playing: list[_ProgramStream]

    def streams_of(self, name: str) -> set[int]:
        wanted = name.removeprefix(APP_PREFIX).casefold()
        return {one.number for one in self.playing if wanted in map(str.casefold, one.names)}


def _text(value: bytes | None) -> str:
    return os.fsdecode(value or b"")


class AudioServer:
    """A connection to the audio server. It makes progress only in `pump`, which never waits."""

    def __init__(self, ask_display: bool = True, follows_programs: bool = False) -> None:
        """Begins to connect. With `ask_display`, libpulse asks X where to, and hangs if X does."""
        self.pa = pa = load()
        self.devices: Devices | None = None
        program_events = SINK_INPUT_EVENTS if follows_programs else 0
        self._events = SOURCE_EVENTS | SERVER_EVENTS | program_events
        self._loop = pa.mainloop_new()
        hidden = None if ask_display else os.environ.pop("DISPLAY", None)
        self.context = pa.context_new(pa.mainloop_get_api(self._loop), b"recorder")
        if hidden:
            os.environ["DISPLAY"] = hidden
        self._outdated, self.is_asking, self._subscribed = True, False, False
        self._about = "", "", ""  # the server's name, its default sink and its default source
        self._sources: list[_Source] = []
        self._playing: list[_ProgramStream] = []
        self._on_sink_input = OnSinkInputInfo(self._take_sink_input)
        self._on_event = OnEvent(lambda *_: setattr(self, "_outdated", True))
        self._on_server = OnServerInfo(self._take_server)
        self._on_source = OnSourceInfo(self._take_source)
        self._refused = pa.context_connect(self.context, None, NO_AUTOSPAWN, None) < 0

    @property
    def problem(self) -> str:
        return _text(self.pa.strerror(self.pa.context_errno(self.context)))

    def pump(self) -> bool:
        """Handles what has come. Returns False once the connection has failed."""
        pa, context = self.pa, self.context
        while pa.mainloop_iterate(self._loop, 0, None) > 0:
            pass
        state = pa.context_get_state(context)
        if state == CONTEXT_READY and self._outdated and not self.is_asking:
            if not self._subscribed:
                pa.context_set_subscribe_callback(context, self._on_event, None)
                self._unref(pa.context_subscribe(context, self._events, None, None))
            self._outdated, self.is_asking, self._subscribed = False, True, True
            self._sources, self._playing = [], []
            self._unref(pa.context_get_sink_input_info_list(context, self._on_sink_input, None))
            self._unref(pa.context_get_server_info(context, self._on_server, None))
            self._unref(pa.context_get_source_info_list(context, self._on_source, None))
            return self.pump()
        return not self._refused and state < CONTEXT_FAILED

    def _unref(self, operation: int | None) -> None:
        if operation:
            self.pa.operation_unref(operation)

    def _take_server(self, _: object, info: Any, __: object) -> None:
        if info:
            about = info.contents
            name = f"{_text(about.name)} {_text(about.version)}"
            self._about = name, _text(about.default_sink), _text(about.default_source)

    def _take_sink_input(self, _: object, info: Any, end: int, __: object) -> None:
        if not end:
            keys, stream = (b"application.name", b"application.process.binary"), info.contents
            names = (_text(self.pa.proplist_gets(stream.properties, key)).strip() for key in keys)
            self._playing.append(_ProgramStream(stream.index, tuple(filter(None, names))))

    def _take_source(self, _: object, info: Any, end: int, __: object) -> None:
        if end:  # This is the last of the answers.
            self.devices, self.is_asking = self._collect_devices(), False
            return
        source = info.contents
        name, description, sink = map(_text, (source.name, source.description, source.sink))
        is_muted = bool(source.mute) or not any(source.volume[1 : 1 + source.spec.channels])
        self._sources.append(_Source(name, description, sink, is_muted))

    def _collect_devices(self) -> Devices:
        (server, default_sink, default_source), sources = self._about, self._sources
        descriptions = [one.description for one in sources]
        by_name = {
            one.description: one.name for one in sources if descriptions.count(one.description) == 1
        }
        by_name |= {one.sink: one.name for one in sources if one.sink}
        by_name |= {one.name: one.name for one in sources}
        # With no microphone, a server makes the speakers' monitor its default source.
        speakers = {
            one.name for one in sources if one.sink == default_sink or one.sink.startswith(_CARDS)
        }
        mic = by_name.get(default_source)
        defaults = {"system": by_name.get(default_sink), "mic": None if mic in speakers else mic}
        by_name = {key: name for key, name in (by_name | defaults).items() if key and name}
        listed = [
            AudioDevice(name, description, [role for role in defaults if defaults[role] == name])
            for name, description, _, _ in sources
        ]
        programs = {one.names[0]: one.names[-1] for one in self._playing if one.names}
        listed += [
            AudioDevice(APP_PREFIX + name, APP_PREFIX + file, []) for name, file in programs.items()
        ]
        muted = {one.name for one in sources if one.is_muted}
        return Devices(server, listed, by_name, muted, self._playing)

    def wait_for_devices(self) -> Devices:
        give_up = time.monotonic() + PULSE_DEADLINE
        while self.pump() and not self.devices and time.monotonic() < give_up:
            time.sleep(0.001)
        if self.devices:
            return self.devices
        cause = "it does not answer" if self.pump() else self.problem
        raise CaptureError(f"no audio server ({cause}): start PulseAudio or pipewire-pulse")

    def close(self) -> None:
        self.pa.context_disconnect(self.context)
        self.pa.context_unref(self.context)
        self.pa.mainloop_free(self._loop)


def list_devices(ask_display: bool) -> Devices:
    with closing(AudioServer(ask_display)) as server:
        return server.wait_for_devices()


_BYTES_A_SECOND = SAMPLE_RATE * 2 * 4
_FRAGMENT_SECONDS = 0.025  # By the server's default, data would come two seconds late.
_OPERATION_RUNNING = 0


class Tap:
    """Reads one device or one program's stream, and says when each stretch of it was heard.

    The server converts to our rate and to stereo, and may not move us to another device.
    """

    def __init__(self, server: AudioServer, device: str | int) -> None:
        self.device = device
        self._pa = pa = server.pa
        spec = SampleSpec(FLOAT32LE, SAMPLE_RATE, 2)
        self._stream = pa.stream_new(server.context, b"screen recording", spec, None)
        fragment = int(_FRAGMENT_SECONDS * _BYTES_A_SECOND)
        buffering = _BufferAttr(fragsize=fragment, maxlength=SERVER_DEFAULT)
        flags = DONT_MOVE | ADJUST_LATENCY
        if self._stream and isinstance(device, int):
            pa.stream_set_monitor_stream(self._stream, device)
        source = os.fsencode(device) if isinstance(device, str) else None
        self._refused = not self._stream or pa.stream_connect_record(
            self._stream, source, ctypes.byref(buffering), flags
        )
        self._timing_update: int | None = None
        self._linked: bytes | None = None

    @property
    def ready(self) -> bool:
        return not self._refused and self._pa.stream_get_state(self._stream) == STREAM_READY

    @property
    def lost(self) -> bool:
        if self.ready:
            # Not `device` itself: PipeWire names the filter that it has put in front of one.
            linked = self._pa.stream_get_device_name(self._stream)
            self._linked = self._linked or linked
            return bool(linked != self._linked)
        return self._refused or self._pa.stream_get_state(self._stream) >= STREAM_FAILED

    def read(self) -> tuple[Samples, float] | None:
        """Returns what the last `pump` brought, and the monotonic time of its first sample."""
        pa = self._pa
        if not self.ready:
            return None
        heard = None
        if self._timing_update:
            if pa.operation_get_state(self._timing_update) == _OPERATION_RUNNING:
                return None
            pa.operation_unref(self._timing_update)
            clock = self._clock_of_next_sample()
            if (data := self._drain()) and clock is not None:
                heard = np.nan_to_num(np.frombuffer(data, "<f4")).reshape(-1, 2).T, clock
        self._timing_update = pa.stream_update_timing_info(self._stream, None, None)
        return heard

    def _clock_of_next_sample(self) -> float | None:
        """Returns when the next sample was heard, by the server's timing, however late we read."""
        found = self._pa.stream_get_timing_info(self._stream)
        if not found or found.contents.read_index_corrupt or found.contents.write_index_corrupt:
            return None
        info = found.contents
        # A monitor has the audio before its sink plays it.
        wall = info.seconds + (info.microseconds - info.source_usec + info.sink_usec) / 1e6
        unread = (info.write_index - info.read_index) / _BYTES_A_SECOND
        return float(wall - time.time() + time.monotonic() - unread)

    def _drain(self) -> bytes:
        parts, address, length = [], ctypes.c_void_p(), ctypes.c_size_t()
        while self._pa.stream_peek(self._stream, address, length) == 0 and length.value:
            hole = not address.value
            parts.append(bytes(length.value) if hole else ctypes.string_at(address, length.value))
            self._pa.stream_drop(self._stream)
        return b"".join(parts)

    def close(self) -> None:
        if self._timing_update:
            self._pa.operation_unref(self._timing_update)
        if self._stream:
            self._pa.stream_disconnect(self._stream)
            self._pa.stream_unref(self._stream)
