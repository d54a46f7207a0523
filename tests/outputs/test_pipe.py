"""Output into pipes."""

import io
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rig import card
from rig.video import Video, probe


def test_a_screenshot_into_a_pipe(screen, user):
    process = user.spawn("screenshot", "-", "--no-cursor", text=False)
    assert np.array_equal(Image.open(io.BytesIO(process.communicate()[0])), card.picture(640, 360))
    os.mkfifo("pipe.jpg")
    process = user.spawn("screenshot", "pipe.jpg")
    assert Image.open(io.BytesIO(Path("pipe.jpg").read_bytes())).format == "JPEG"
    assert process.wait() == 0 and sorted(os.listdir()) == ["pipe.jpg", "run"]
    for verb in ("start", "save", "clip a.mp4", "--json record"):
        user.error(*verb.split(), "-", status=2)
    user.run("screenshot", "./-")
    assert Image.open("-").size == (640, 360)


@pytest.mark.parametrize("container", ["mp4", "mkv", "webm"])
def test_a_recording_into_standard_output(screen, user, container):
    command = ["sh", "-c", "echo chatter; recorder mark; read line"]
    how = {"stdin": subprocess.PIPE, "text": False}
    process = user.spawn("record", "-", "--container", container, "--", *command, **how)
    start = process.stdout.read(3000)  # It arrives while the recording goes on.
    screen.show(1)
    process.stdin.write(b"\n")
    process.stdin.close()
    Path("a").write_bytes(start + process.stdout.read())
    assert Video("a").numbers == [0, 1] and probe("a")
    assert process.wait() == 0 and process.stderr.read() == b"chatter\n"


def test_a_recording_waits_for_the_reader_of_its_fifo_and_ends_with_it(screen, user):
    os.mkfifo("pipe.mkv")
    process = user.spawn("record", "pipe.mkv")
    assert "waiting for a reader" in process.stderr.readline()
    command = ["ffmpeg", "-v", "error", "-i", "pipe.mkv", "-frames:v", "2", "-c", "copy", "a.mkv"]
    subprocess.run([*command[:3], "-probesize", "32", *command[3:]], check=True)
    assert Video("a.mkv").numbers == [0]
    assert process.wait(20) == 1 and "has closed it" in process.stderr.read()
