"""`make bench-service`: latency, memory and scale of the daemon, and real programs."""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
from PIL import Image, ImageDraw, ImageFont

import recorder
from benchmarks import scenes
from benchmarks.compare import RECORDERS, record, record_scene
from benchmarks.measure import cores_during, cpu_seconds, judge, lumas, pss_mb, summary
from rig.receivers import free_port
from rig.user import RECORDER, User, family
from rig.waiting import paced, until
from rig.x11 import Xvfb

FULL_HD = (1920, 1080)


@contextlib.contextmanager
def daemon(desktop, more_env=None):
    """A client of a new daemon, in a new home."""
    env = desktop.env | (more_env or {})
    with closing(User()) as user, mock.patch.dict(os.environ, user.env | env, clear=True):
        user.run("daemon", "--detach")
        with recorder.Client() as client:
            client.sources()  # waits for the fork_server
            yield user, client


@contextlib.contextmanager
def playing(name, size, seconds=10, rate=60):
    with closing(Xvfb(size, draw=False)) as screen:
        scene = scenes.Scene(name, size, seconds, rate)
        yield scene, screen, scenes.Player(scene, [screen.painter])


def milliseconds(work, *arguments, **keywords):
    start = time.perf_counter()
    work(*arguments, **keywords)
    return (time.perf_counter() - start) * 1000


def latency():
    with playing("desk", FULL_HD, 1) as (_, screen, player), daemon(screen) as (user, client):
        starts, stops = [], []
        for number in range(15):
            starts.append(milliseconds(client.start, user.home / f"{number}.mp4"))
            player.play()
            stops.append(milliseconds(client.stop))
        yield "`start` request to first frame in the file, ms", summary(starts, 0)
        yield "`stop` to closed file, ms", summary(stops, 0)
        status, bare = (
            statistics.median(
                milliseconds(subprocess.run, command, stdout=subprocess.DEVNULL, check=True)
                for _ in range(30)
            )
            for command in ([RECORDER, "status"], [sys.executable, "-c", "import zmq"])
        )
        yield (
            "`recorder status` over a bare `import zmq`",
            f"{status:.0f} / {bare:.0f} ms = {status / bare:.1f}",
        )


def memory():
    with playing("motion", FULL_HD, 3) as (_, screen, player), daemon(screen) as (user, client):
        pid = client.status().pid
        until(lambda: len(family(pid)) == 2)
        yield (
            "idle daemon, % of a core",
            f"{100 * cores_during(family(pid), lambda: time.sleep(10)):.4f}",
        )
        sizes = [pss_mb(family(pid))]
        for name in "ab":
            client.start(user.home / f"{name}.mp4")
            player.play()
            sizes.append(pss_mb(family(pid)))
        yield "idle daemon with all its processes, MB", f"{sizes[0]:.0f}"
        yield (
            "its first 1080p recording, and one more, MB",
            f"{sizes[1] - sizes[0]:.0f}, {sizes[2] - sizes[1]:.0f}",
        )


def many():
    scene = scenes.Scene("desk", (1280, 720), 10, rate=15)
    for count in (1, 32):
        with ExitStack() as parts:
            screens = [
                parts.enter_context(closing(Xvfb(scene.size, draw=False))) for _ in range(count)
            ]
            player = scenes.Player(scene, [screen.painter for screen in screens])
            user, client = parts.enter_context(daemon(screens[0]))
            for index, screen in enumerate(screens):
                client.start(user.home / f"{index}.mp4", display=screen.name, fps=15)
            members = family(client.status().pid)
            servers = [psutil.Process(screen.process.pid) for screen in screens]
            cores, megabytes = cores_during(members + servers, player.play), pss_mb(members)
            kept = min(judge(Path(one.output), scene)["kept"] for one in client.quit().ended)
        figures = f"{cores / count:.4f} cores each, {kept:.1%} kept at worst, {megabytes:.0f} MB"
        yield f"{count} desk scenes at 720p15 in one daemon", figures


def _thread_seconds(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1e9


def profile():
    for name in ("repaint", "pointer", "scroll", "terminal", "film"):
        with playing(name, FULL_HD) as (_, screen, player), daemon(screen) as (user, client):
            server = [psutil.Process(screen.process.pid)]
            drawing = cores_during(server, player.play)
            pid = client.start(user.home / "a.mp4").pid
            whole, render = cpu_seconds([psutil.Process(pid)]), _thread_seconds(pid)
            grabbing = cores_during(server, player.play) - drawing
            render = (_thread_seconds(pid) - render) / 10
            rest = (cpu_seconds([psutil.Process(pid)]) - whole) / 10 - render
        yield (
            f"{name}: the scene's drawing, X's copies, render thread, encoding and writing",
            f"{drawing:.3f}, {grabbing:.3f}, {render:.3f}, {rest:.3f}",
        )


def large():
    for size in (FULL_HD, (3840, 2160), (7680, 4320)):
        with playing("idle", size) as (scene, screen, player), daemon(screen) as (user, client):
            pid = client.start(user.home / "a.mp4").pid
            members = [psutil.Process(pid), psutil.Process(screen.process.pid)]
            costs = []
            for play in (lambda: time.sleep(10), player.play):
                before = _thread_seconds(pid)
                cores = cores_during(members, play)
                costs.append((_thread_seconds(pid) - before) / 10)
            megabytes = pss_mb(members[:1])
            kept = judge(Path(client.stop().output), scene)["kept"]
        yield (
            "a blinking caret at {}x{}".format(*size),
            f"capture and conversion {costs[1]:.4f} cores ({costs[0]:.4f} with no caret), "
            f"in all {cores:.3f}, {kept:.0%} kept, {megabytes:.0f} MB",
        )


def archive():
    """A page with a clock that shows seconds, for one whole segment of ten minutes."""
    with playing("idle", FULL_HD, 1) as (_, screen, _), daemon(screen) as (user, client):
        cases = {
            "1080p": {},
            "720p": {"region": "1280x720+0+0"},
            "1080p beside a replay and a stream": {
                "replay": "5m",
                "stream": f"udp://127.0.0.1:{free_port()}",
            },
        }
        for number, options in enumerate(cases.values()):
            client.start(user.home / str(number), segment="10m", duration="10m", **options)
        for second in paced(range(601), 1):
            clock = Image.new("RGB", (80, 22), "white")
            text = time.strftime("%H:%M:%S", time.gmtime(second))
            ImageDraw.Draw(clock).text((0, 0), text, "black", ImageFont.load_default(16))
            with screen.painter.at_once():
                screen.painter.put(np.array(clock), 600, 0)
        client.quit()
        for number, case in enumerate(cases):
            (segment,) = (user.home / str(number)).glob("*.mp4")
            gigabytes = segment.stat().st_size * 144 / 1e9
            yield f"a still page with a clock, {case}", f"{gigabytes:.2f} GB a day"


def constant_rate():
    with playing("idle", FULL_HD) as (scene, screen, player):
        usual, constant = (
            record_scene(RECORDERS["recorder"] + flag, scene, screen, player)["cores"]
            for flag in ("", " --cfr")
        )
    yield "`--cfr` on idle", f"{constant - usual:.4f} cores more"


def software_gl():
    with playing("desk", (1280, 720), rate=30) as (scene, screen, player):
        command = RECORDERS["recorder"] + " --convert gpu --fps 30"
        runs = [record_scene(command, scene, screen, player) for _ in range(3)]
    kept, cores = (summary([run[key] for run in runs], 3) for key in ("kept", "cores"))
    yield "`--convert gpu` on llvmpipe, desk at 720p30", f"{kept} kept, {cores} cores"


def effort():
    with playing("desk", FULL_HD) as (scene, screen, player):
        for level in ("low", "medium", "high"):
            run = record_scene(f"{RECORDERS['recorder']} --effort {level}", scene, screen, player)
            figures = "{cores:.3f} cores, {kept:.1%} kept, {psnr:.1f} dB".format(**run)
            yield f"`--effort {level}` on desk", f"{figures}, {run['rate'] / 1000:.0f} kB/s"


_PAGE = """<body style="font: 17px sans-serif; max-width: 60em; margin: auto"><script>
const word = (n, i) => ((n + 7) * (i + 3) * 2654435761 % 1e9).toString(36).slice(i % 5);
for (let n = 0; n < 900; n++)
  document.write(`<h3 style="color: hsl(${n * 37} 70% 35%)">Part ${n}</h3>` +
    Array.from({length: 120}, (_, i) => word(n, i)).join(" "));
(function scroll() { scrollBy(0, 6); requestAnimationFrame(scroll); })();
</script>"""
_PAGES = _PAGE.replace(
    "(function scroll() { scrollBy(0, 6); requestAnimationFrame(scroll); })();",
    "let page = 0; setInterval(() => scrollTo(0, 5000 * (page++ % 7)), 1000);",
)
_PRINTER = "while :; do ls -l /usr/bin; done | while read -r line; do echo $line; sleep 0.04; done"


def programs():
    def inspect(path):
        times = [time for time, _ in lumas(path)]
        return {"rate": path.stat().st_size / times[-1], "fps": len(times) / times[-1]}

    browser = ["chromium", "--kiosk", "--window-size=1920,1080", "--window-position=0,0"]
    browser += ["--disable-gpu", "--no-first-run", "--disable-background-networking"]
    browser += ["--disable-component-update", "--disable-sync", "--disable-quic"]
    browser += ["--no-sandbox"] * (os.geteuid() == 0)
    terminal = ["xterm", "-fa", "DejaVu Sans Mono", "-geometry", "160x50", "-e", _PRINTER]
    commands = {name: RECORDERS[name] for name in ("recorder", "baseline")}
    commands["x264 alone"] = RECORDERS["recorder"] + " --encoder libx264"
    for title, (program, *arguments) in (
        ("Chromium scrolling", [*browser, "page.html"]),
        ("Chromium showing another page each second", [*browser, "pages.html"]),
        ("xterm printing", terminal),
    ):
        with closing(Xvfb(FULL_HD, draw=False)) as screen, closing(User()) as user:
            (user.home / "page.html").write_text(_PAGE)
            (user.home / "pages.html").write_text(_PAGES)
            user.spawn(*arguments, program=program, env=screen.env, stderr=subprocess.DEVNULL)
            time.sleep(8)
            for name, command in commands.items():
                run = record(command, screen, lambda: time.sleep(10), inspect)
                figures = "{cores:.3f} cores, {fps:.0f} frames/s".format(**run)
                yield f"{title}, {name}", f"{figures}, {run['rate'] / 1000:.0f} kB/s"


def run_parts(description, *parts):
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--parts", nargs="+", default=by_name, choices=by_name)
    print("| what | measured |\n|---|---|")
    for name in parser.parse_args().parts:
        for what, measured in by_name[name]():
            print(f"| {what} | {measured} |", flush=True)


if __name__ == "__main__":
    run_parts(
        __doc__,
        latency,
        memory,
        many,
        profile,
        large,
        archive,
        constant_rate,
        software_gl,
        effort,
        programs,
    )
