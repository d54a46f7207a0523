"""`make bench-features`: sound, the Python interfaces, replay, live streams and pytest."""

import os
import statistics
import sys
import threading
import time
from contextlib import closing

import av
import mss
import psutil

import recorder
from benchmarks import scenes
from benchmarks.compare import RECORDERS, record_scene
from benchmarks.measure import cores_during, summary
from benchmarks.service import FULL_HD, daemon, milliseconds, playing, run_parts
from rig import card
from rig.receivers import free_port
from rig.sound import PipeWirePulse, Player, PulseAudio
from rig.user import User, family
from rig.waiting import paced
from rig.x11 import Xvfb


def sound():
    for kind in (PulseAudio, PipeWirePulse):
        for name in ("idle", "motion"):
            with (
                closing(kind()) as server,
                closing(Player(server, noise=0.05)),
                playing(name, FULL_HD) as (scene, screen, player),
            ):
                screen.env |= server.env
                silent, heard = zip(
                    *(
                        [
                            record_scene(
                                RECORDERS["recorder"] + flags,
                                scene,
                                screen,
                                player,
                                server.servers.pids,
                            )
                            for flags in ("", " --audio system")
                        ]
                        for _ in range(3)
                    ),
                    strict=True,
                )
            more = [b["cores"] - a["cores"] for a, b in zip(silent, heard, strict=True)]
            kept = summary([100 * run["kept"] for run in heard], 1)
            yield (
                f"one stereo source on {name}, {kind.__name__}",
                f"{summary(more, 3)} cores more, {kept}% kept",
            )


_OURS = "import recorder\nfor _ in recorder.frames(fps={0}): print(flush=True)"
_MSS = """
import time, mss
with mss.MSS() as screen:
    due = time.monotonic()
    while True:
        screen.grab(screen.monitors[0]).{1}
        print(flush=True)
        due = max(due + 1 / {0}, time.monotonic())
        time.sleep(max(0, due - time.monotonic()))
"""


def _loop_cores(loop, screen, player):
    with closing(User()) as user:
        process = user.spawn("-c", loop, program=sys.executable, env=screen.env)
        process.stdout.readline()
        time.sleep(0.5)
        return cores_during(
            [psutil.Process(one.pid) for one in (process, screen.process)], player.play
        )


def frames():
    for name in scenes.NAMES:
        with playing(name, FULL_HD, 5) as (_, screen, player):
            for fps in (10, 60):
                loops = _OURS.format(fps), _MSS.format(fps, "rgb"), _MSS.format(fps, "raw")
                cores = ", ".join(f"{_loop_cores(loop, screen, player):.3f}" for loop in loops)
                yield f"{name} at {fps} fps: `frames()`, mss to RGB, mss alone", f"{cores} cores"


_TRIGGERS = """
import statistics, time
from recorder.media.geometry import Size
from recorder.gl import Readback
from recorder.gl.egl import EglContext
from recorder.gl.surface import Surface
EglContext.headless().make_current()
ring, source, times = Readback((16, 16), "nv12"), Surface(Size(16, 16)).framebuffer, []
for _ in range(5000):
    start = time.perf_counter()
    ring.trigger(framebuffer=source)
    times.append(time.perf_counter() - start)
    ring.take(None)
print(1000 * statistics.median(times))
"""


def trigger():
    with closing(User()) as user:
        user.env["GALLIUM_NOOP"] = "1"  # Mesa checks each call, and draws nothing
        yield (
            "a trigger without the drawing, ms",
            summary([float(user.python("-c", _TRIGGERS)) for _ in range(3)], 3),
        )


_ARRAYS = """
import resource, sys, numpy as np
from benchmarks.scenes import _page
picture = _page(1920, 1080)
if sys.argv[1] == "ours":
    from recorder import FrameRecorder
else:
    import imageio_ffmpeg
def cpu():
    return sum(sum(resource.getrusage(who)[:2]) for who in (0, resource.RUSAGE_CHILDREN))
before = cpu()
if sys.argv[1] == "ours":
    video = FrameRecorder("a.mp4", fps=30)
    write = lambda n: video.write(picture, time=n / 30)
else:
    video = imageio_ffmpeg.write_frames(
        "b.mp4", (1920, 1080), fps=30, macro_block_size=1, output_params=["-preset", "ultrafast"]
    )
    video.send(None)
    write = lambda n: video.send(picture)
for n in range(300):
    picture[500:540, 4 * n : 4 * n + 40] = n % 200
    write(n)
video.close()
print((cpu() - before) / 300 * 1000)
"""


def arrays():
    for who in ("ours", "imageio-ffmpeg"):
        with closing(User()) as user:
            user.env |= {"PYTHONPATH": os.getcwd(), "RECORDER_OVERWRITE": "1"}
            costs = [float(user.python("-c", _ARRAYS, who)) for _ in range(3)]
        yield f"{who}: a mostly still 1080p array, ms of CPU", summary(costs, 1)


def replay():
    with (
        closing(PulseAudio()) as server,
        closing(Player(server, noise=0.05)),
        playing("scroll", FULL_HD) as (_, screen, player),
        daemon(screen, server.env) as (user, client),
    ):
        client.start(replay="5m", audio="system")
        while client.status().recordings[0].duration < 305:
            player.play()
        (scrolling := threading.Thread(target=player.play)).start()
        before = sum(client.status().recordings[0].dropped.values())
        times = [milliseconds(client.save, user.home / f"{n}.mp4") for n in range(5)]
        dropped = sum(client.status().recordings[0].dropped.values()) - before
        scrolling.join()
        size = (user.home / "0.mp4").stat().st_size / 1e6
    yield (
        f"saving five minutes of scroll with sound ({size:.0f} MB), five times",
        f"{summary(times, 0)} ms, {dropped} frames dropped meanwhile",
    )


def live():
    def receive():
        options = {
            "fflags": "nobuffer",
            "probesize": "32",
            "analyzeduration": "0",
            "timeout": "3000000",
        }
        with av.open(url, format="mpegts", options=options) as container:
            container.streams.video[0].thread_count = 1
            for frame in container.decode(video=0):
                decoded.setdefault(card.read_counter(frame.to_ndarray()), time.monotonic())
                if len(shown) == count:
                    return

    for rate, count in ((60, 600), (3, 45)):
        url, shown, decoded = f"udp://127.0.0.1:{free_port()}", {}, {}
        with closing(Xvfb(FULL_HD)) as screen, daemon(screen) as (_, client):
            (receiver := threading.Thread(target=receive)).start()
            client.start(stream=url)
            for number in paced(range(1, count + 1), rate):
                screen.show(number)
                shown[number] = time.monotonic()
            receiver.join()
        late = sorted(1000 * (decoded[n] - shown[n]) for n in decoded if n > 3 * rate)
        yield (
            f"screen to decoded over UDP, 1080p, {rate} changes a second",
            f"median {statistics.median(late):.0f} ms, worst {late[-1]:.0f} ms",
        )


def looking():
    with closing(Xvfb((1280, 720), draw=False)) as screen, daemon(screen) as (user, client):
        with screen.painter.at_once():
            screen.painter.put(scenes.sheet("page", 1280, 720)[:720])

        def used(work):
            daemons = family(client.status().pid)
            before = _cpu_with_children([psutil.Process(), *daemons])
            for _ in range(30):
                work()
            return f"{(_cpu_with_children([psutil.Process(), *daemons]) - before) * 1000 / 30:.0f}"

        yield (
            "`recorder screenshot` at 720p, ms of CPU",
            used(lambda: user.run("screenshot", env=screen.env)),
        )
        yield "a daemon's, with its client", used(client.screenshot)
    with closing(Xvfb(FULL_HD)) as screen, daemon(screen), mss.MSS() as peer:
        for name, grab in ("grab", recorder.grab), ("mss", lambda: peer.grab(peer.monitors[0]).rgb):
            times = [(screen.show(number), milliseconds(grab))[1] for number in range(100)]
            yield f"{name} to RGB at 1080p, ms", f"{statistics.median(times):.1f}"
        late = []
        for number in range(30):
            shown = []
            timer = threading.Timer(
                0.1, lambda n, at: (screen.show(n), at.append(time.monotonic())), (number, shown)
            )
            timer.start()
            recorder.wait_still(0.3)
            late.append(1000 * (time.monotonic() - shown[0] - 0.3))
        yield (
            "`wait_still` is late by, ms",
            f"{statistics.median(late):.0f}, at worst {max(late):.0f}",
        )


def _cpu_with_children(processes):
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def plugin():
    def run(*flags):
        assert user.spawn(*flags, program="pytest", env=screen.env).wait() == 0

    with closing(Xvfb(FULL_HD)) as screen, closing(User()) as user:
        count = 200
        tests = "".join(f"def test_{n}(): pass\n" for n in range(count))
        (user.home / "test_it.py").write_text(tests)
        for flag in ("--record=failed", "--record=all"):
            added = [(milliseconds(run, flag) - milliseconds(run)) / count for _ in range(3)]
            yield f"`pytest {flag}` at 1080p, ms more for each still test", summary(added, 0)


if __name__ == "__main__":
    run_parts(__doc__, sound, frames, trigger, arrays, replay, live, looking, plugin)
