"""HLS, held to RFC 8216 and played by Chromium."""

import os
import re
import signal
import time
from pathlib import Path

import av
import pytest

from rig.browser import Site
from rig.sound import PulseAudio, Sound
from rig.video import Video
from rig.waiting import paced, until


def test_hls(x11, player):
    x11.start(playlist := "web/a b%d.m3u8", "--audio", "system", "--segment", "1")
    x11.play(range(1, 20))
    until(lambda: ".ts" in Path(playlist).read_text())
    assert "ENDLIST" not in Path(playlist).read_text()
    late = x11.flash_and_beep(player, 20)
    stopped = x11.client.stop()
    with av.open(os.path.abspath(playlist)) as whole:
        assert sum(1 for _ in whole.decode(video=0)) == stopped.frames
    Path("all.ts").write_bytes(b"".join(p.read_bytes() for p in sorted(Path("web").glob("*.ts"))))
    video = Video("all.ts")
    assert video.numbers == list(range(21))
    assert Sound("all.ts").beeps() == [pytest.approx(video.time_of(20) - late, abs=0.04)]
    assert "exists" in x11.user.error("start", playlist)


class Snapshot:
    def __init__(self, path="a.m3u8"):
        self.at, self.text = time.monotonic(), Path(path).read_text()
        entries = re.findall(r"#EXTINF:(.*),\n(.*)", self.text)
        self.first, self.target = self.tag("MEDIA-SEQUENCE"), self.tag("TARGETDURATION")
        self.names = {number: name for number, (_, name) in enumerate(entries, self.first)}
        self.durations = [float(duration) for duration, _ in entries]

    def tag(self, name):
        found = re.search(rf"#EXT-X-{name}:(\d+)", self.text)
        return found and int(found[1])


def watch(is_enough):
    """Checks each version of the playlist against section 6.2, until one `is_enough`."""
    snapshots = []
    while not (snapshots and is_enough(snapshots[-1])):
        time.sleep(0.1)
        snapshots.append(now := Snapshot())
        assert all(round(duration) <= now.target for duration in now.durations)
        assert now.first == snapshots[0].first or sum(now.durations) >= 3 * now.target - 0.001
        for before in snapshots:
            assert before.first <= now.first
            assert all(now.names.get(number, name) == name for number, name in before.names.items())
            is_there = all(map(os.path.exists, before.names.values()))
            assert is_there or time.monotonic() - before.at >= sum(before.durations)
    return snapshots


@pytest.mark.parametrize(
    "retention", ["--keep-size=10k", pytest.param("--keep-for=1", marks=pytest.mark.slow)]
)
def test_a_sliding_window(x11, retention):
    x11.start("a.m3u8", "--segment=1", retention)
    oldest = watch(lambda now: now.names)[-1].names[0]
    watch(lambda now: now.first >= 5 and not os.path.exists(oldest))


@pytest.mark.own_daemon
@pytest.mark.slow
def test_a_login_recording_goes_on_in_the_same_playlist(screen, user, client):
    user.write_config("[recordings.live]\noutput = 'a.m3u8'\nsegment = 1\nkeep_for = 3")
    user.start_daemon()
    until(lambda: os.path.exists("a.m3u8") and Snapshot().first > 0)
    before = Snapshot()
    os.kill(client.status().recordings[0].pid, signal.SIGKILL)
    snapshots = watch(lambda now: now.tag("DISCONTINUITY-SEQUENCE") == 1)
    assert snapshots[0].first >= before.first
    assert any("#EXT-X-DISCONTINUITY\n" in one.text for one in snapshots)
    assert not any("ENDLIST" in one.text for one in snapshots)


def test_overwriting_never_uses_a_sequence_number_again(x11):
    x11.record("a.m3u8", "--segment=1", "--duration=2")
    x11.record("a.m3u8", "--segment=1", "--duration=1", "--overwrite")
    assert list(Snapshot().names) == [2] and "ENDLIST" in Snapshot().text


def test_each_segment_begins_with_its_tables_and_the_counters_run_on(x11, log_in):
    log_in(PulseAudio())
    x11.record("a.m3u8", "--segment=1", "--duration=3", "--audio=system")
    counters = {}
    for name in Snapshot().names.values():
        data = Path(name).read_bytes()
        packets = [data[at : at + 188] for at in range(0, len(data), 188)]
        pids = [int.from_bytes(packet[1:3], "big") & 0x1FFF for packet in packets]
        assert pids[:2] == [0, 0x1000] and Video(name).shots[0].keyframe
        for pid, packet in zip(pids, packets, strict=True):
            if packet[3] & 0x10:  # Only a packet with a payload counts.
                assert packet[3] % 16 == (counters.get(pid, -1) + 1) % 16
                counters[pid] = packet[3] % 16
    assert len(counters) == 4


PLAY = """
const done = arguments[0], video = document.querySelector("video");
let start;
setInterval(() => {
  if (video.error) done(video.error.message);
  if (video.readyState >= 2) start ??= video.currentTime;
  if (video.ended || video.currentTime - start > 1.2) done("plays");
}, 50);
setTimeout(() => done(`stuck at ${video.currentTime}`), 20000);
"""


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--audio=system"]], ids=["silent", "audio"])
def test_chromium_plays_it_every_time(x11, browser, log_in, owned, flags):
    log_in(PulseAudio())
    x11.start("a.m3u8", "--keep-for=10s", *flags)
    Path("index.html").write_text('<video muted autoplay src="a.m3u8"></video>')
    site = owned(Site(Path.cwd()))
    until(lambda: len(Snapshot().names) >= 3, 60)
    outcomes = []
    for load in range(1, int(os.environ.get("HLS_LOADS", 8)) + 1):
        for number in paced(range(load % 3 * 4), 11):  # The screen is now still, now busy.
            x11.desktop.show(load * 100 + number)
        browser.get(site.url)
        outcomes.append(browser.execute_async_script(PLAY))
    x11.client.stop()
    browser.get(site.url)
    outcomes.append(browser.execute_async_script(PLAY))
    assert set(outcomes) == {"plays"}, outcomes
