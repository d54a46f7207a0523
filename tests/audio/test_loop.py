"""The rows of docs/audio.md, on both servers."""

import os
import signal

import numpy as np
import pytest

from rig.sound import (
    TONE,
    PipeWirePulse,
    Player,
    PulseAudio,
    Sound,
    pitch_of,
    strength,
    worst_click,
)
from rig.video import Video, assert_kill_cost_at_most_a_second, index_rows, probe
from rig.waiting import until


@pytest.fixture(params=[PulseAudio, PipeWirePulse], ids=["pulseaudio", "pipewire"])
def server(request, log_in):
    return log_in(request.param())


def cue(stage, player, numbers):
    return {number: stage.flash_and_beep(player, number) for number in numbers}


def assert_in_step(path, late):
    video, beeps = Video(path), np.array(Sound(path).beeps())
    for number, lateness in late.items():
        assert np.abs(beeps + lateness - video.time_of(number)).min() < 0.04


def assert_tone(samples, pitch=TONE, amplitude=0.2):
    assert pitch_of(samples) == pytest.approx(pitch, rel=0.003)
    assert samples.std() * 2**0.5 == pytest.approx(amplitude, rel=0.1)


def wait_for_level(stage, loud=True):
    until(lambda: (stage.status().audio[0].level > -30) == loud, interval=0.05)


@pytest.mark.parametrize(
    ("server", "name", "codec"),
    [
        (PulseAudio, "a.mp4", "aac"),
        (PipeWirePulse, "a.mkv", "opus"),
        (PulseAudio, "a.webm", "opus"),
    ],
    indirect=["server"],
)
def test_an_ordinary_recording(x11, server, owned, name, codec):
    player = owned(Player(server))
    x11.start(name, "--audio", "system")
    late = cue(x11, player, [1])
    quiet_from = x11.status().duration
    x11.run_for(1.5)
    (level,) = x11.status().audio
    late |= cue(x11, player, [2])
    stopped = x11.client.stop()
    audio = Sound(name)
    assert (level.name, level.device) == ("system", "speakers.monitor")
    assert level.level == pytest.approx(-14, abs=0.5)
    assert audio.codec == codec and abs(audio.start) < 0.008
    assert audio.duration == pytest.approx(stopped.duration, abs=0.04)
    assert_in_step(name, late)
    assert_tone(steady := audio.part(quiet_from, quiet_from + 1.4))
    assert worst_click(steady) < 0.005
    assert [stream["codec_type"] for stream in probe(name)["streams"]] == ["video", "audio"]


def test_two_sources_are_mixed_without_clipping_or_kept_apart(x11, server, owned):
    owned(Player(server, gains=(0.8, 0.8)))
    owned(Player(server, "room", 700, gains=(0.8, 0.8)))
    both = ["--audio", "system", "--audio", "mic", "--duration", "1.5"]
    x11.start("mixed.mp4", *both)
    x11.start("apart.mkv", *both, "--separate-tracks")
    x11.start("apart.mp4", *both, "--separate-tracks")
    until(lambda: len(x11.all_ended()) == 3)
    mixed = Sound("mixed.mp4")
    assert mixed.tracks == 1 and np.abs(mixed.channels).max() < 1
    assert all(np.median(mixed.strength(pitch, 0.04)) > 0.35 for pitch in (TONE, 700))
    assert np.median(mixed.strength(2 * 700 + TONE, 0.04)) < 0.005  # clipping would make this
    for name in ("apart.mkv", "apart.mp4"):
        for track, (title, pitch) in enumerate([("system", TONE), ("mic", 700)]):
            audio = Sound(name, track)
            assert (audio.title, audio.duration) == (title, pytest.approx(1.5, abs=0.025))
            assert_tone(audio.part(0.4, 1.4), pitch, 0.8)


@pytest.mark.slow
def test_fifty_pauses(x11, server, owned):
    player = owned(Player(server))
    x11.start("a.mp4", "--audio", "system")
    late = cue(x11, player, [1])
    for turn in range(50):
        x11.client.pause()
        if turn % 10 == 0:
            with player.beep():  # a secret
                pass
        x11.client.resume()
        x11.run_for(0.03)
    late |= cue(x11, player, [2])
    stopped = x11.client.stop()
    audio = Sound("a.mp4")
    assert len(audio.beeps()) == 2 and audio.duration == pytest.approx(stopped.duration, abs=0.04)
    assert_in_step("a.mp4", late)


def test_a_suspended_device_and_a_still_screen(x11, server, owned):
    server.pactl("suspend-sink", "speakers", "1")
    x11.start("a.mp4", "--audio", "speakers")
    x11.run_for(1.5)
    x11.wait_for_frames(1)
    assert Sound("a.mp4").duration > 0.4
    server.pactl("suspend-sink", "speakers", "0")
    player = owned(Player(server))
    wait_for_level(x11)
    late = cue(x11, player, [1])
    x11.run_for(0.3)  # What the server still holds when it freezes never comes.
    server.process.send_signal(signal.SIGSTOP)
    x11.run_for(0.6)
    stopped = x11.client.stop()  # It does not wait for the server.
    server.process.send_signal(signal.SIGCONT)
    audio = Sound("a.mp4")
    assert audio.duration == pytest.approx(stopped.duration, abs=0.04)
    assert not audio.part(0, 1.4).any()
    assert_in_step("a.mp4", late)


def next_audio_event(events, name):
    return next(event for event in events if event["name"] == name and "audio" in event)


def test_a_named_device_is_unplugged_and_never_replaced(x11, server, owned):
    server.plug("headset")
    owned(Player(server, pitch=700))
    x11.start("a.mp4", "--audio", "headset.monitor", "--name", "a")
    events = x11.client.events(timeout=20)
    server.unplug("headset")
    assert next_audio_event(events, "a")["event"] == "audio_lost"
    x11.play([1])
    x11.run_for(0.7)
    server.plug("headset")
    assert next_audio_event(events, "a")["event"] == "audio_back"
    player = owned(Player(server, "headset"))
    wait_for_level(x11)
    late = cue(x11, player, [2])
    assert x11.stop().numbers == [0, 1, 2]
    assert_in_step("a.mp4", late)
    assert Sound("a.mp4").strength(700, 0.1).max() < 0.02


def test_system_follows_the_default(x11, server, owned):
    player = owned(Player(server, "room"))
    x11.start("a.mp4", "--audio", "system", "--name", "a")
    events = x11.client.events(timeout=20)
    server.set_default("room")
    assert next_audio_event(events, "a")["device"] == "room.monitor"
    wait_for_level(x11)
    late = cue(x11, player, [1])
    x11.client.stop()
    assert_in_step("a.mp4", late)


def test_the_server_restarts(x11, server, owned):
    x11.start("a.mkv", "--audio", "speakers", "--name", "a")
    events = x11.client.events(timeout=20)
    server.stop()
    assert "server" in next_audio_event(events, "a")["cause"]
    x11.play([1])
    server.start()
    assert next_audio_event(events, "a")["event"] == "audio_back"
    player = owned(Player(server))
    wait_for_level(x11)
    late = cue(x11, player, [2])
    assert x11.stop().numbers == [0, 1, 2]
    assert_in_step("a.mkv", late)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rate", "gains", "heard"),
    [
        (44100, (0.3, 0), (True, False)),
        (16000, (0.3,), (True, True)),
        (48000, (0, 0, 0.6, 0, 0, 0), (True, True)),
        (96000, (0, 0, 0, 0, 0, 0.6), (False, True)),
    ],
    ids=["left at 44.1 kHz", "mono", "5.1 centre", "5.1 rear right"],
)
def test_other_rates_and_layouts(x11, server, owned, rate, gains, heard):
    server.plug("odd", rate, len(gains))
    owned(Player(server, "odd", gains=gains, rate=rate))
    x11.record("a.mp4", "--audio", "odd", "--duration", "1.2")
    audio = Sound("a.mp4")
    assert pitch_of(audio.part(0.3, 1.1)) == pytest.approx(TONE, rel=0.003)
    assert tuple(audio.channels.std(axis=1) > 0.01) == heard


@pytest.mark.parametrize("stalled", [False, True], ids=["playing", "stalled"])
@pytest.mark.parametrize(
    ("server", "busy"), [(PulseAudio, True), (PipeWirePulse, False)], indirect=["server"]
)
def test_kill_9_loses_at_most_a_second(x11, server, owned, stalled, busy):
    owned(Player(server))
    names = ["a.mp4", "a.mkv"]
    pids = [x11.start(name, "--name", name, "--audio=system", "--index").pid for name in names]
    x11.run_for(0.8, "a.mkv")
    if stalled:
        server.process.send_signal(signal.SIGSTOP)
    x11.play(range(1, 33 if busy else 2), rate=20, name="a.mp4")
    x11.wait_for_frames(0 if busy else 3, "a.mp4")
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    server.process.send_signal(signal.SIGCONT)
    for name in names:
        assert_kill_cost_at_most_a_second(name)
        audio, given = Sound(name), index_rows(name, "frame")
        assert audio.duration >= given[-1]["time"] - 1
        assert_tone(audio.part(0.3, 0.6))
        times = Video(name).times
        assert times == pytest.approx([row["time"] for row in given[: len(times)]], abs=0.025)


def test_devices_are_listed_and_unknown_ones_refused(x11, server):
    listed = {one["name"]: one["default_for"] for one in x11.user.json("sources")["audio"]}
    assert listed == {"speakers.monitor": ["system"], "room.monitor": ["mic"]}
    assert "system is speakers.monitor" in x11.user.run("doctor").stdout
    assert "room.monitor" in x11.user.error("start", "a.mp4", "--audio", "nope", status=2)
    assert not os.path.exists("a.mp4")
    x11.start("a.mp4")
    assert server.pactl("list", "short", "source-outputs") == ""
    x11.client.stop()
    assert len(probe("a.mp4")["streams"]) == 1


def test_no_server(x11):
    assert "no audio server" in x11.user.error("start", "a.mp4", "--audio", "mic")
    assert not os.path.exists("a.mp4")


def test_no_library(x11):
    (x11.user.home / "libpulse.so.0").write_text("not a library")
    env = {"LD_LIBRARY_PATH": str(x11.user.home)}
    assert "apt install libpulse0" in x11.user.error("record", "a.mp4", "--audio", "mic", env=env)
    x11.user.run("record", "a.mp4", "--duration", "0.2", env=env)
    assert Video("a.mp4").numbers == [0]


def play(server, user, name, pitch):
    """A program of that name, which plays until it is killed."""
    tone = 0.2 * np.sin(2 * np.pi * pitch / 48000 * np.arange(48000 * 30))
    (path := user.home / f"{pitch}.raw").write_bytes(tone.astype("<f4").tobytes())
    how = "--raw", "--format=float32le", "--rate=48000", "--channels=1", f"--client-name={name}"
    return user.spawn(*how, path, program="pacat", env=server.env)


def test_one_program_and_nothing_else(x11, server, owned):
    def strengths(start, end):
        part = audio.part(start, end)
        return [round(float(np.median(strength(part, one, 0.1))), 1) for one in (TONE, 1000, 1500)]

    def streams_heard():
        return server.pactl("list", "short", "source-outputs").count("\n")

    owned(Player(server))
    started = x11.start("a.mp4", "--audio", "app:web browser")
    assert "plays nothing yet" in started.notes[0] and "app:recorder" in started.notes[0]
    x11.run_for(0.4)
    first = play(server, x11.user, "Web Browser", 1000)
    wait_for_level(x11)
    assert "audio 'app:Web Browser'" in x11.user.run("sources").stdout
    play(server, x11.user, "Web Browser", 1500)
    until(lambda: streams_heard() == 2, interval=0.05)
    x11.run_for(1.2)
    both = x11.status().duration
    assert server.pactl("list", "short", "sinks").count("\n") == 2  # Nothing was rerouted.
    first.kill()
    until(lambda: streams_heard() == 1, interval=0.05)
    x11.run_for(1.2)
    stopped, audio = x11.client.stop(), Sound("a.mp4")
    assert stopped.notes == [] and strengths(0, 0.3) == [0, 0, 0]
    assert strengths(both - 0.5, both) == [0, 0.2, 0.2]
    assert strengths(audio.duration - 0.5, audio.duration) == [0, 0, 0.2]


def test_a_programs_audio_is_in_step(x11, server, owned):
    player = owned(Player(server))
    x11.start("a.mp4", "--audio", "app:recorder")
    late = cue(x11, player, [1, 2, 3])
    x11.client.stop()
    assert_in_step("a.mp4", late)


def test_a_muted_microphone_is_said_and_a_missing_one_refused(x11, server):
    server.pactl("set-source-mute", "room.monitor", "1")
    assert "mic is muted" in x11.user.run("start", "a.mp4", "--audio=mic").stderr
    server.pactl("set-source-mute", "room.monitor", "0")
    until(lambda: not x11.status().notes)
    server.unplug("room")
    until(lambda: x11.status().audio[0].device is None)
    x11.client.stop()
    assert "no microphone" in x11.user.error("start", "b.mp4", "--audio=mic")
