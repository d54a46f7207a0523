"""Live streams, to real receivers."""

import contextlib
import os
import signal
import socket
from pathlib import Path

import numpy as np
import psutil
import pytest

from rig import card
from rig.receivers import Nginx, TlsFront, free_port, is_open
from rig.sound import TONE, PulseAudio, Sound, pitch_of
from rig.user import family
from rig.video import Video, numbers_so_far, shots
from rig.waiting import paced, until

KEY = "s3cr3t-k3y"


@pytest.fixture
def nginx(owned):
    return owned(Nginx())


def wait_for_stream(stage, state):
    until(lambda: stage.status().stream.state == state, 30, interval=0.05)


def test_rtmp_with_audio_beside_a_file_and_a_replay(x11, player, nginx):
    x11.start("a.mkv", "--stream", f"{nginx.start().url}/{KEY}", "--audio=system", "--replay=1m")
    wait_for_stream(x11, "live")
    x11.wait_for_frames(4)
    x11.play([1, 2])
    late = x11.flash_and_beep(player, 3)
    saved = x11.client.save("b.mp4")
    assert x11.stop().numbers == Video(saved.output).numbers == [0, 1, 2, 3]
    (received,) = nginx.received()
    until(lambda: Video(received).last.number == 3)
    video, audio = Video(received), Sound(received)
    assert received.name.startswith(KEY) and video.numbers == [0, 1, 2, 3]
    assert pitch_of(audio.samples) == pytest.approx(TONE, abs=2)
    assert audio.beeps() == [pytest.approx(video.time_of(3) - late, abs=0.04)]


@pytest.mark.parametrize("scheme", ["udp", "rtsp"])
def test_a_stream_alone_to_ffmpeg(x11, scheme):
    port = free_port()
    url = f"{scheme}://127.0.0.1:{port}" + "/screen" * (scheme == "rtsp")
    listen = {"udp": ["-i", f"{url}?timeout=3000000"], "rtsp": ["-rtsp_flags", "listen", "-i", url]}
    receiver = x11.user.spawn(
        "-nostdin", *listen[scheme], "-c", "copy", "got.mkv", program="ffmpeg"
    )
    until(lambda: is_open(port))
    assert x11.start("--stream", url).output is None
    wait_for_stream(x11, "live")
    x11.wait_for_frames(3)
    x11.play(range(1, 9))
    x11.wait_for_frames(4)
    x11.client.stop()
    receiver.communicate(timeout=30)
    assert list(dict.fromkeys(shot.number for shot in shots("got.mkv"))) == list(range(9))


def test_a_lost_server_harms_nothing_and_the_key_stays_secret(x11, nginx):
    url = f"{nginx.url}/{KEY}"
    assert KEY not in (refusal := x11.user.error("start", "--stream", url)) and "refused" in refusal
    events = x11.client.events(timeout=30)
    x11.user.write_config(f"stream = '{url}'")
    x11.start("a.mp4")
    wait_for_stream(x11, "reconnecting")
    shown = [x11.user.run(*verb).stdout for verb in (["status"], ["status", "--json"], ["config"])]
    for number in (1, 2):
        nginx.start()
        wait_for_stream(x11, "live")
        until(lambda number=number: len(nginx.received()) == number)
        shown += [" ".join(one.cmdline()) for one in family(x11.status().pid)]
        x11.play([number])
        until(lambda number=number: number in numbers_so_far(nginx.received()[-1]), interval=0.1)
        nginx.stop()
        wait_for_stream(x11, "reconnecting")
    assert x11.stop().numbers == [0, 1, 2]
    assert [Video(path).last.number for path in nginx.received()] == [1, 2]
    told = [next(events) for _ in range(7)]
    assert [e["event"][7:] for e in told if "address" in e] == ["lost", "live"] * 2 + ["lost"]
    shown.append(x11.user.error("start", "--stream", f"rtmp:/host/{KEY}", status=2))
    assert KEY not in str([told, shown, x11.user.daemon_log()])


@pytest.mark.slow
def test_a_server_that_takes_nothing_costs_no_frame(x11, nginx):
    x11.start("a.mkv", "--stream", f"{nginx.start().url}/a", "--quality", "1")
    wait_for_stream(x11, "live")
    relay = psutil.Process(x11.status().pid).children()[0]
    os.kill(nginx.process.pid, signal.SIGSTOP)
    noise = np.random.default_rng(0)
    for number in range(1, 1000):
        x11.desktop.painter.put(noise.integers(0, 256, (200, 640, 3)), 0, 100)
        x11.desktop.show(number)
        x11.client.mark()  # returns once that picture is taken
        if x11.status().stream.state != "live":
            break
    assert not relay.is_running()
    assert x11.stop().numbers == list(range(number + 1))


def test_rtmp_without_audio_carries_silence(x11, nginx):
    x11.start("--stream", f"{nginx.start().url}/{KEY}")
    wait_for_stream(x11, "live")
    x11.play([1])
    x11.run_for(1.5)
    x11.client.stop()
    (received,) = nginx.received()
    audio = Sound(received)
    assert audio.duration == pytest.approx(Video(received).times[-1], abs=0.15)
    assert audio.duration > 1 and not audio.samples.any()


@pytest.mark.parametrize("host", ["localhost", pytest.param("127.0.0.1", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("is_named", "is_trusted"), [(True, True), (True, False), (False, True)])
def test_rtmps_checks_the_chain_and_the_name(
    screen, user, nginx, owned, host, is_named, is_trusted
):
    front = owned(TlsFront(host if is_named else "other.test", nginx.start().port))
    env = {"SSL_CERT_FILE": str(front.certificate)} if is_trusted else {}
    url = f"rtmps://{host}:{front.port}/live/{KEY}"
    done = user.run("record", "--stream", url, "--duration=1", env=env, status=None)
    if is_named and is_trusted:
        assert done.returncode == 0 and Video(nginx.received()[0]).numbers == [0]
    else:
        assert done.returncode == 1 and "certificate" in done.stderr and not nginx.received()


def test_a_stream_alone_that_is_never_accepted_fails(screen, user, nginx):
    url = f"rtmp://127.0.0.1:{nginx.start().port}/closed/{KEY}"
    assert KEY not in user.error("record", "--stream", url, "--duration=2")


@pytest.mark.parametrize(
    "arguments",
    [
        "a.mp4",
        *(
            pytest.param(one, marks=pytest.mark.slow)
            for one in ("--replay=1m --audio=system", "--codec=hevc")
        ),
    ],
)
def test_max_bitrate_holds_the_stream_down_and_spares_the_file(x11, log_in, arguments):
    log_in(PulseAudio())
    chance, received = np.random.default_rng(0), []
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.setblocking(False)
        url = "udp://{}:{}".format(*receiver.getsockname())
        x11.start(*arguments.split(), "--stream", url, "--max-bitrate=1M", "--fps=15")
        wait_for_stream(x11, "live")
        for number in paced(range(1, 61), 15):
            with x11.change(), x11.desktop.painter.at_once():
                x11.desktop.painter.put(chance.integers(0, 256, (200, 400, 3)), 100, 110)
                x11.desktop.painter.put(card.counter(number), card.CELL, card.CELL)
            with contextlib.suppress(BlockingIOError):
                while True:
                    received.append(receiver.recv(2000))
        stopped = x11.client.stop()
    Path("received.ts").write_bytes(b"".join(received))
    assert 0.3e6 * 3 < 8 * os.path.getsize("received.ts") < 1e6 * (stopped.duration + 0.5)
    assert len({shot.number for shot in shots("received.ts")}) > 15
    assert not stopped.output or 8 * stopped.bytes > 5e6 * 60 / 15
