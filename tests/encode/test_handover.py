"""Real recordings in which `screen` and x264 take turns, in real players."""

import base64
import itertools
import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import recorder
from rig import card
from rig.footage import film
from rig.receivers import free_port
from rig.video import Video, probe
from rig.waiting import paced, until


def show_film(stage):
    """Plays a film below the counter until x264 has taken over."""
    for picture in paced(itertools.islice(film(320, 160), 1200), 60):
        stage.desktop.draw(picture, 200, 160)
        if stage.status().encoder == "libx264":
            return
    raise AssertionError("x264 did not take over")


def take_turns(stage):
    """Number 1 is `screen`'s, 2 is x264's, and 3 and 4 are `screen`'s again."""
    for number in (1, 2, 3, 4):
        if number == 2:
            show_film(stage)
        if number == 3:
            until(lambda: stage.status().encoder == "screen", interval=0.1)
        stage.desktop.show(number)
        stage.client.mark()
        stage.run_for(0.4)


_PAGE = """<video muted src="data:video/mp4;base64,%s"></video>
<canvas width=640 height=360></canvas>
<script>
const video = document.querySelector("video");
const pen = document.querySelector("canvas").getContext("2d");
// It asks again and again, since an event may have come before this script runs.
async function until(condition) {
  while (!condition()) await new Promise(done => setTimeout(done, 20));
}
// Unless a callback waits for frames, Chromium may never paint one that a seek brings in a pause.
(function awaitFrames() { video.requestVideoFrameCallback(awaitFrames); })();
function counter() {
  pen.drawImage(video, 0, 0);
  const isSet = bit => pen.getImageData(%d * (bit + 1.5), %d * 1.5, 1, 1).data[1] > 128;
  return [0, 1, 2].reduce((sum, bit) => sum + (isSet(bit) << bit), 0);
}
const report = found => console.log("RESULT", document.title = JSON.stringify(found));
video.onerror = () => report(video.error.message);
until(() => video.readyState > 1).then(async () => {
  const found = [];
  for (const time of %s) {
    const before = counter();
    video.currentTime = time;
    // A seek may be reported as done before its frame is on show.
    await until(() => !video.seeking && counter() != before);
    found.push(counter());
  }
  video.currentTime = 0, video.playbackRate = 4, video.play();
  await until(() => video.ended && counter() == found[0]);
  report([...found, counter()]);
});
</script>"""


def in_chromium(browser, page):
    browser.get(page.as_uri())
    return json.loads(until(lambda: browser.title, 60, interval=0.1))


def in_firefox(user, page):
    (profile := user.home / "firefox").mkdir()
    (profile / "user.js").write_text('user_pref("devtools.console.stdout.content", true);')
    command = ["-n", "firefox-esr", "--headless", "--profile", profile, page.as_uri()]
    firefox = user.spawn(*command, program="unshare", stderr=subprocess.DEVNULL)
    line = next(line for line in firefox.stdout if "RESULT" in line)
    os.killpg(firefox.pid, signal.SIGKILL)
    return json.loads(line[line.index("[") : line.rindex("]") + 1])


def counter_in(path):
    return card.read_counter(np.array(Image.open(path).convert("L")))


@pytest.mark.slow
def test_it_plays_and_seeks_in_each_player(x11, browser, root):
    x11.start("a.mp4")
    take_turns(x11)
    video, order = x11.stop(), [4, 2, 3, 1]
    times = [video.time_of(number) + 0.2 for number in order]
    assert video.numbers == [0, 1, 2, 3, 4] and sum(one.keyframe for one in video.shots) >= 3
    assert int(probe("a.mp4")["streams"][0]["nb_read_frames"]) == len(video.shots)

    data = base64.b64encode(Path("a.mp4").read_bytes()).decode()
    (page := x11.user.home / "a.html").write_text(_PAGE % (data, card.CELL, card.CELL, times))
    assert in_chromium(browser, page) == in_firefox(x11.user, page) == [*order, 4]

    for number, time in zip(order, times, strict=True):
        seek = ["ffmpeg", "-v", "error", "-y", "-ss", str(time - 0.201), "-i", "a.mp4"]
        subprocess.run([*seek, "-frames:v", "1", "a.png"], check=True)
        mpv = ["mpv", "--no-config", "--vo=image", "--vo-image-format=png", "--frames=1"]
        subprocess.run([*mpv, f"--start={time - 0.201}", "a.mp4"], check=True, capture_output=True)
        assert counter_in("a.png") == counter_in("00000001.png") == number

    steps = "filesrc location=a.mp4 ! qtdemux ! avdec_h264 ! filesink location=a.yuv"
    subprocess.run(["gst-launch-1.0", "-q", *steps.split()], check=True)
    assert Path("a.yuv").read_bytes() == b"".join(one.yuv.tobytes() for one in video.shots)


@pytest.mark.parametrize(
    "flags", [["--convert=gpu"], ["--cfr", "--fps=30"]], ids=["variable", "constant"]
)
def test_segments_a_replay_and_a_kill_across_turns(x11, flags):
    flags = [*flags, "--mask=40x40+300+200"]
    pid = x11.start("out", "--segment=2", "--replay=1m", *flags).pid
    take_turns(x11)
    x11.run_for(0.6)
    x11.wait_for_frames(1)
    os.kill(pid, signal.SIGKILL)
    x11.ended()
    saved = Video(x11.client.save("b.mkv").output)
    shots = [shot for path in sorted(Path("out").glob("*.mp4")) for shot in Video(path).shots]
    assert saved.numbers == list(dict.fromkeys(shot.number for shot in shots)) == [0, 1, 2, 3, 4]
    assert max(shot.luma[208:232, 308:332].max() for shot in (*shots, *saved.shots)) < 24
    if "--cfr" in flags:
        assert np.diff(saved.times) == pytest.approx(1 / 30, abs=0.002)


@pytest.mark.parametrize("encoder", ["screen", "libx264"])
def test_a_named_encoder_works_alone(x11, encoder):
    x11.start("a.mp4", "--encoder", encoder)
    noise = np.random.default_rng(0)
    for number in range(1, 15):
        x11.desktop.painter.put(noise.integers(0, 256, (160, 320, 3)), 200, 160)
        x11.desktop.show(number)
        x11.client.mark()
        assert x11.status().encoder == encoder
    assert x11.stop().numbers == list(range(15))


def test_a_replay_or_a_stream_adds_no_keyframe_to_the_file(x11):
    x11.start("a.mp4", "--replay=10s", "--stream", f"udp://127.0.0.1:{free_port()}")
    x11.play([1])
    for _ in range(3):
        x11.run_for(1)
        x11.wait_for_frames(1)
    saved = Video(x11.client.save("b.mp4").output)
    assert sum(one.keyframe for one in saved.shots) >= 3
    assert sum(one.keyframe for one in x11.stop().shots) == 1


@pytest.mark.parametrize(("size", "rate"), [((320, 160), 3), ((160, 90), 30)])
def test_a_slow_or_small_film_is_not_much_larger_than_x264_makes_it(user, size, rate):
    def size_with(encoder):
        picture = card.picture(640, 360)
        with recorder.FrameRecorder(f"{encoder}.mp4", encoder=encoder) as video:
            for number, frame in enumerate(itertools.islice(film(*size), 300)):
                picture[128:, 200:][: size[1], : size[0]] = frame
                video.write(picture, number / rate)
        return os.path.getsize(video.output)

    assert size_with(None) < 1.5 * size_with("libx264") < size_with("screen")
