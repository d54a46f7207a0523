"""The peers that are Python programs: `python -m benchmarks.peers baseline|mss|pixelflux OUT`."""

import contextlib
import os
import signal
import sys
import time
from fractions import Fraction

import av
import numpy as np

RATE = 60


def x11grab():
    options = {"framerate": str(RATE)}
    with av.open(os.environ["DISPLAY"], format="x11grab", options=options) as screen:
        yield from screen.decode(video=0)


def python_mss():
    import mss

    with mss.MSS() as screen:
        due = time.monotonic()
        while True:
            due = max(due + 1 / RATE, time.monotonic())
            time.sleep(max(0, due - time.monotonic()))
            pixels = np.asarray(screen.grab(screen.monitors[0]))
            yield av.VideoFrame.from_numpy_buffer(pixels, format="bgra")


def encode(frames, path):
    with av.open(path, "w") as container:
        options = {"preset": "ultrafast", "crf": "23"}
        stream = container.add_stream("libx264", RATE, options, time_base=Fraction(1, 1000))
        start, last = None, -1
        with contextlib.suppress(KeyboardInterrupt):
            for frame in frames:
                if start is None:
                    stream.width, stream.height, start = frame.width, frame.height, time.monotonic()
                frame.pts = last = max(last + 1, int((time.monotonic() - start) * 1000))
                frame.time_base = Fraction(1, 1000)
                frame.pict_type = 0  # a decoded picture says "keyframe"
                container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def with_pixelflux(path):
    import pixelflux

    settings = pixelflux.CaptureSettings()
    settings.codec, settings.video_crf, settings.capture_cursor = "h264", 23, True
    settings.auto_adjust_screen_capture_size, settings.target_fps = True, RATE
    pixelflux.start_recording(path, settings)
    with contextlib.suppress(KeyboardInterrupt):
        signal.pause()
    pixelflux.stop_recording()


if __name__ == "__main__":
    if sys.argv[1] == "pixelflux":
        with_pixelflux(sys.argv[2])
    else:
        encode({"baseline": x11grab, "mss": python_mss}[sys.argv[1]](), sys.argv[2])
