"""Real sound servers with silent sinks, a card that flashes and beeps together, and a judge."""

import contextlib
import ctypes
import os
import queue
import threading
import time
from unittest import mock

import av
import numpy as np
import psutil

from recorder.audio.pulse import FLOAT32LE, AudioServer, SampleSpec
from rig.servers import URGENT, Servers
from rig.waiting import until

RATE = 48000
_QUANTUM = 512  # PipeWire's step; it would pick a smaller one, which skips on a busy machine
TONE, BEEP = 440, 2000  # hertz


class PulseAudio:
    """It has the sinks `speakers`, the default, and `room`, whose monitor is the microphone."""

    def __init__(self):
        self.servers = Servers()
        self.socket = self.servers.folder / "pulse/native"
        self.env = {"PULSE_SERVER": f"unix:{self.socket}"}
        self._modules = {}
        self._prepare()
        self.start()

    def _prepare(self):
        pass

    def _command(self):
        protocol = "module-native-protocol-unix auth-anonymous=1"
        return (
            *URGENT,
            "pulseaudio",
            "-n",
            "--exit-idle-time=-1",
            "--use-pid-file=no",
            "-L",
            protocol,
        )

    def _sink(self, name):
        return "module-null-sink", "norewinds=1"

    def start(self):
        self.process = self.servers.start(
            *self._command(),
            ready=lambda: self.servers.run("pactl", "info", check=False, **self.env),
        )
        for name in ("speakers", "room"):
            self.plug(name)
        self.set_default("speakers")
        self.pactl("set-default-source", "room.monitor")
        until(lambda: self.pactl("get-default-source").strip() == "room.monitor")

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.socket.unlink(missing_ok=True)

    def pactl(self, *words):
        return self.servers.run("pactl", *words, **self.env)

    def plug(self, name, rate=RATE, channels=2):
        settings = f"sink_name={name}", f"rate={rate}", f"channels={channels}"
        if channels == 6:
            settings += ("channel_map=surround-51",)
        self._modules[name] = self.pactl("load-module", *self._sink(name), *settings).strip()
        until(lambda: f"{name}.monitor" in self.pactl("list", "short", "sources"))

    def unplug(self, name):
        self.pactl("unload-module", self._modules.pop(name))

    def set_default(self, name):
        self.pactl("set-default-sink", name)
        until(lambda: self.pactl("get-default-sink").strip() == name)

    def close(self):
        self.servers.close()


class PipeWirePulse(PulseAudio):
    """It is arranged to drop as little as it can when the machine stalls.

    After a stall PipeWire runs the cycles that it owes back to back, and drops each that is
    unfinished when the next begins. So the daemon holds only the clock. The sinks are in
    pipewire-pulse, which shares the clock's core and has the higher priority.
    """

    def _prepare(self):
        self.servers.start_bus()
        self._daemon = self.servers.start_pipewire()
        self.servers.run("pw-metadata", "-n", "settings", "0", "clock.force-quantum", _QUANTUM)

    def _command(self):
        return *URGENT, "pipewire-pulse"

    def _sink(self, name):
        return "module-pipe-sink", f"file={self.servers.folder / name}", "format=float32le"

    def start(self):
        super().start()
        for priority, process in enumerate((self._daemon, self.process), 80):
            for thread, *_ in psutil.Process(process.pid).threads():
                if os.sched_getparam(thread).sched_priority:
                    os.sched_setaffinity(thread, {min(os.sched_getaffinity(0))})
                    os.sched_setparam(thread, os.sched_param(priority))


class Player:
    """Plays a steady tone on one sink, and beeps on top of it when told to."""

    _BLOCK, _BUFFER = 0.01, 0.3

    def __init__(self, server, sink="speakers", pitch=TONE, gains=(0.2, 0.2), rate=RATE, noise=0):
        self._noise = noise
        self._pitch, self._gains, self._rate = pitch, np.array(gains), rate
        with mock.patch.dict(os.environ, server.env):
            self._server = AudioServer()
        self._server.wait_for_devices()
        self._pa = pa = self._server.pa
        # Front left, front right, centre, bass, rear left, rear right.
        places = (ctypes.c_int * 33)(6, 1, 2, 3, 7, 5, 6) if len(gains) == 6 else None
        spec = SampleSpec(FLOAT32LE, rate, len(gains))
        self._stream = ctypes.c_void_p(pa.stream_new(self._server.context, b"card", spec, places))
        self._bytes_a_second = rate * 4 * len(gains)
        target, step = (int(t * rate) * 4 * len(gains) for t in (self._BUFFER, self._BLOCK))
        buffering = (ctypes.c_int32 * 5)(-1, target, -1, step, -1)
        pa.pa_stream_connect_playback(self._stream, sink.encode(), buffering, 0x4000, None, None)
        self._beeps, self._playing, self._blocks = queue.SimpleQueue(), True, 0
        self._thread = threading.Thread(target=self._play, daemon=True)
        self._thread.start()
        until(lambda: self._blocks > 60)

    def _play(self):
        pa, count, beeping = self._pa, int(self._BLOCK * self._rate), 0
        length = count * 4 * len(self._gains)
        while self._playing and self._server.pump():
            if pa.pa_stream_writable_size(self._stream) < length:
                time.sleep(self._BLOCK)
                continue
            if not self._beeps.empty():
                self._beeps.get().put(self._when_played(self._blocks * length))
                beeping = 5
            times = (self._blocks * count + np.arange(count)) / self._rate
            wave = np.sin(2 * np.pi * self._pitch * times)
            wave += 2 * np.sin(2 * np.pi * BEEP * times) * (beeping > 0)
            hiss = self._noise * np.random.standard_normal((count, len(self._gains)))
            data = (np.outer(wave, self._gains) + hiss).astype("<f4").tobytes()
            pa.pa_stream_write(
                self._stream, data, ctypes.c_size_t(length), None, ctypes.c_int64(0), 0
            )
            self._blocks, beeping = self._blocks + 1, beeping - 1

    def _timing(self):
        pa = self._pa
        question = pa.stream_update_timing_info(self._stream, None, None)
        until(lambda: self._server.pump() and pa.operation_get_state(question), interval=0.001)
        pa.operation_unref(question)
        return pa.stream_get_timing_info(self._stream).contents

    def _when_played(self, offset):
        info = self._timing()
        if not info.sink_usec:
            # PipeWire's sink tells no latency. Right after it has taken a block, that whole
            # block is still to be played.
            taken = info.read_index
            until(lambda: self._timing().read_index != taken, interval=0.001)
            offset += min(info.read_index - taken, _QUANTUM * 4 * len(self._gains))
        wall = info.seconds + (info.microseconds + info.sink_usec) / 1e6
        ahead = (offset - info.read_index) / self._bytes_a_second
        return wall + ahead - time.time() + time.monotonic()

    @contextlib.contextmanager
    def beep(self):
        """The block begins as the beep is played, and gets that time of the monotonic clock."""
        self._beeps.put(answer := queue.SimpleQueue())
        heard_at = answer.get(timeout=20)
        time.sleep(max(0, heard_at - time.monotonic()))
        yield heard_at
        time.sleep(max(0, heard_at + 0.15 - time.monotonic()))  # the beep's own length, and a gap

    def close(self):
        self._playing = False
        self._thread.join()
        self._server.close()


class Sound:
    """One track of a file, decoded."""

    def __init__(self, path, track=0):
        with open(path, "rb") as file, av.open(file) as container:
            stream = container.streams.audio[track]
            self.codec, self.tracks = stream.codec.canonical_name, len(container.streams.audio)
            self.title = stream.metadata.get("title") or stream.metadata.get("handler_name")
            frames = list(container.decode(stream))
            assert stream.rate == RATE
        self.start = frames[0].time
        self.channels = np.concatenate([frame.to_ndarray() for frame in frames], axis=1)
        self.samples = self.channels.mean(axis=0)
        self.duration = len(self.samples) / RATE

    def part(self, start, end):
        return self.samples[int(start * RATE) : int(end * RATE)]

    def strength(self, pitch, window=0.01):
        """The amplitude of that pitch in each millisecond."""
        return strength(self.samples, pitch, window)

    def beeps(self):
        loud = self.strength(BEEP) > 0.2
        return list(np.flatnonzero(loud[1:] & ~loud[:-1]) / 1000 + self.start)


def strength(samples, pitch, window=0.01):
    turns = np.arange(len(samples) // 48 * 48) * (pitch / RATE) % 1
    turned = samples[: len(turns)] * np.exp(-2j * np.pi * turns)
    weights = np.hanning(int(window * 1000) + 1)
    return 2 * np.abs(
        np.convolve(turned.reshape(-1, 48).mean(axis=1), weights / weights.sum(), "same")
    )


def pitch_of(samples, rate=RATE):
    spectrum = np.abs(np.fft.rfft(samples * np.hanning(len(samples)), 16 * rate))
    return spectrum.argmax() / 16


def worst_click(samples, pitch=TONE, rate=RATE):
    """A pure tone is foretold by its last two samples. This is the worst miss."""
    foretold = 2 * np.cos(2 * np.pi * pitch / rate) * samples[1:-1] - samples[:-2]
    return np.abs(samples[2:] - foretold).max()
