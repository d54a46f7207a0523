"""`make bench`: each recorder in turn on the same scenes."""

import argparse
import contextlib
import json
import shlex
import signal
import statistics
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks import scenes
from benchmarks.measure import cores_during, judge, pss_mb, summary
from rig import card
from rig.user import RECORDER, User, family
from rig.waiting import until
from rig.wayland import Sway
from rig.x11 import Xvfb

SIZE = (1920, 1080)
SETTLE_SECONDS = 1.5
RECORDERS = {
    "recorder": f"{RECORDER} record {{out}}",
    "baseline": f"{sys.executable} -m benchmarks.peers baseline {{out}}",
    "pixelflux": f"{sys.executable} -m benchmarks.peers pixelflux {{out}}",
    "ffmpeg": "ffmpeg -v error -f x11grab -framerate 60 -i {display} "
    "-c:v libx264 -preset ultrafast -crf 23 -pix_fmt yuv420p {out}",
    "gstreamer": "gst-launch-1.0 -q -e ximagesrc use-damage=true ! video/x-raw,framerate=60/1 "
    "! videoconvert ! video/x-raw,format=I420 ! queue ! x264enc speed-preset=ultrafast pass=qual "
    "quantizer=23 bitrate=100000 ! mp4mux ! filesink location={out}",
    "mss": f"{sys.executable} -m benchmarks.peers mss {{out}}",
    "wf-recorder": "wf-recorder -c libx264 -p preset=ultrafast -p crf=23 -x yuv420p -f {out}",
}


def record(command, desktop, play, inspect, other_servers=()):
    """Run one recorder while `play` does. Returns its figures, and those of `inspect(file)`."""
    with closing(User()) as user:
        path = user.home / "out.mp4"
        program, *arguments = shlex.split(command.format(out=path, display=desktop.name))
        env = desktop.env | {"PYTHONPATH": str(Path(__file__).parents[1])}
        process = user.spawn(*arguments, program=program, env=env, stdin=subprocess.DEVNULL)
        until(path.exists)
        time.sleep(SETTLE_SECONDS)
        members = family(process.pid)
        servers = map(psutil.Process, [desktop.process.pid, *other_servers])
        cores = cores_during([*members, *servers], play)
        memory = pss_mb(members)
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(2)
        with desktop.painter.at_once():  # wf-recorder ends only at the next repaint
            desktop.painter.put(card.counter(0), card.CELL, card.CELL)
        process.communicate(timeout=60)
        return {"cores": cores, "memory": memory} | inspect(path)


def record_scene(command, scene, screen, player, other_servers=()):
    player.draw(scene.steps[0])
    return record(command, screen, player.play, lambda path: judge(path, scene), other_servers)


def table(results):
    yield "| scene | recorder | cores | ratio | kept, % | PSS, MB | kB/s | PSNR, dB |"
    yield "|---|---|---|---|---|---|---|---|"
    for scene, by_recorder in results.items():
        reference = by_recorder.get("baseline") or by_recorder.get("wf-recorder")
        for name, runs in by_recorder.items():
            cores = [run["cores"] for run in runs]
            ratio = reference and statistics.median(cores) / statistics.median(
                run["cores"] for run in reference
            )
            cells = [scene, name, summary(cores, 3), f"{ratio:.3f}" if ratio else ""]
            for key, scale, digits in [
                ("kept", 100, 1),
                ("memory", 1, 0),
                ("rate", 1e-3, 0),
                ("psnr", 1, 1),
            ]:
                cells.append(
                    summary([run[key] * scale for run in runs], digits) if key in runs[0] else ""
                )
            yield f"| {' | '.join(cells)} |"


def _desktop(size, wayland):
    if not wayland:
        return Xvfb(size, draw=False)
    # Headless sway starts its timer after copying a frame, so at 60 Hz it skips some of a scene's.
    return Sway(size, draw=False, config="output HEADLESS-1 resolution {}x{}@120Hz".format(*size))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", nargs="+", default=scenes.NAMES, choices=scenes.NAMES)
    parser.add_argument("--recorders", nargs="+")
    parser.add_argument("--wayland", action="store_true", help="on sway, in place of Xvfb")
    parser.add_argument("--flags", default="", help="more flags for our recorder")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--save", type=Path, help="also write each run as JSON, for the chart")
    arguments = parser.parse_args()
    # Behind a shell's `&`, the peers would inherit an ignored SIGINT, and never stop.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    commands = RECORDERS | {"recorder": f"{RECORDERS['recorder']} {arguments.flags}"}
    usual = ["recorder", "wf-recorder"] if arguments.wayland else list(RECORDERS)[:-1]
    results = {}
    for name in arguments.scenes:
        scene = scenes.Scene(name, scenes.SIZES.get(name, SIZE), arguments.seconds)
        results[name] = {recorder: [] for recorder in arguments.recorders or usual}
        with closing(_desktop(scene.size, arguments.wayland)) as screen:
            screen.painter.waits_until_shown = False
            player = scenes.Player(scene, [screen.painter])
            for _ in range(arguments.runs):
                for recorder, runs in results[name].items():
                    runs.append(record_scene(commands[recorder], scene, screen, player))
                    if arguments.wayland:  # what the compositor skips, no recorder can keep
                        runs[-1]["shown"] = min(
                            1, (len(screen.painter.repaints) - 2) / scene.changes
                        )
                        screen.painter.repaints.clear()
                    print(name, recorder, runs[-1], file=sys.stderr)
    print(*table(results), sep="\n")
    if arguments.save:
        arguments.save.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
