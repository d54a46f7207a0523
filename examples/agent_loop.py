"""An agent's loop of look, mark, act and wait. It ends with a review page and a dataset.

python agent_loop.py FOLDER    # needs Xvfb, xterm and xdotool
"""

import functools
import subprocess
import sys
from pathlib import Path

import recorder

PLAN = [["mousemove", "200", "100", "click", "1"], ["type", "seq 5"], ["key", "Return"]]


def decide(picture, step):
    """A model would look at the picture here."""
    return PLAN[step] if step < len(PLAN) else None


folder = Path(sys.argv[1])
with recorder.record(folder / "run.mp4", virtual="640x360", input="keys") as video:
    run = functools.partial(subprocess.run, env=video.env, check=True)  # on the virtual display
    terminal = subprocess.Popen(["xterm", "-e", "sh"], env=video.env)
    run(["xdotool", "search", "--sync", "--onlyvisible", "--class", "xterm"])
    picture, step = video.grab(), 0
    while action := decide(picture, step):
        # Marks are shared with every clip and page, so they must not hold what is typed.
        video.mark(f"step {step + 1}", data={"tool": action[0]})
        run(["xdotool", *action])
        picture, step = video.wait_still("300ms", timeout=10), step + 1
terminal.terminate()

export = ["actions", video.output, "--input=keys", "--export", folder / "dataset"]
subprocess.run([sys.executable, "-m", "recorder", *export], check=True, stdout=sys.stderr)
print(recorder.review(video.output))
