"""An agent's loop of look, mark, act and wait. It ends with a review page and a dataset.

python agent_loop.py FOLDER    # needs Xvfb, xterm and xdotool
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from PIL import Image

import recorder

PLAN = [["mousemove", "200", "100", "click", "1"], ["type", "seq 5"], ["key", "Return"]]


def decide(picture, step):
    """A model would look at the picture here."""
    return PLAN[step] if step < len(PLAN) else None


folder = Path(sys.argv[1])
with recorder.record(folder / "run.mp4", virtual="640x360", input="keys") as video:
    os.environ.update(video.env)  # From here on, we and our tools use the virtual display.
    terminal = subprocess.Popen(["xterm", "-e", "sh"])
    subprocess.run(["xdotool", "search", "--sync", "--onlyvisible", "--class", "xterm"], check=True)
    picture, step = recorder.grab(), 0
    while action := decide(picture, step):
        # Marks are shared with every clip and page, so they must not hold what is typed.
        video.mark(f"step {step + 1}", data={"tool": action[0]})
        subprocess.run(["xdotool", *action], check=True)
        picture, step = recorder.wait_still("300ms", timeout=10), step + 1
terminal.terminate()

with open(folder / "dataset.jsonl", "w") as dataset:
    inputs = (action for action in recorder.actions(video.output) if action.type != "mark")
    for number, action in enumerate(inputs):
        row = {"type": action.type, "position": action.position, "text": action.text}
        for side in ("before", "after"):
            row[side] = f"{number}-{side}.png"
            Image.fromarray(getattr(action, side)).save(folder / row[side])
        print(json.dumps(row), file=dataset)
print(recorder.review(video.output))
