"""Says where the screen changes, and how bright it is there: python live_analysis.py DURATION"""

import sys

import recorder

for frame in recorder.frames(fps=10, duration=sys.argv[1]):
    for x, y, width, height in frame.changed:
        brightness = frame.rgb[y : y + height, x : x + width].mean()
        print(f"{frame.time:6.2f} s  {width}x{height}+{x}+{y}  {brightness:.0f}", flush=True)
