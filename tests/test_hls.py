"""HLS, held to RFC 8216 and played by Chromium."""

import os
import re
import signal
import time
from pathlib import Path

import av
import pytest

from rig.browser import Browser, Site
from rig.sound import Player, PulseAudio, Sound
from rig.video import Video
from rig.waiting import paced, until


def test_hls(x11, log_in, owned):
    player = owned(Player(log_in(PulseAudio())))
    x11.start(playlist := "web/a b%d.m3u8", "--audio", "system", "--segment", "1")
    x11.play(range(1, 20))
    until(lambda: ".ts" in Path(playlist).read_text())
    assert "ENDLIST" not in Path(playlist).read_text()
    late = player.flash_and_beep(x11.desktop, 20)
    stopped = x11.client.stop()
    with av.open(os.path.abspath(playlist)) as whole:
        assert sum(1 for _ in whole.decode(video=0)) == stopped.frames
    Path("all.ts").write_bytes(b"".join(p.read_bytes() for p in sorted(Path("web").glob("*.ts"))))
    video = Video("all.ts")
    assert video.numbers == list(range(21))
    assert Sound("all.ts").beeps() == [pytest.approx(video.time_of(20), abs=0.04 + late)]
    assert "exists" in x11.user.error("start", playlist)


class Snapshot:
    def __init__(self, path="a.m3u8"):
        self.text, self.at = Path(path).read_text(), time.monotonic()
        entries = re.findall(r"#EXTINF:(.*),\n(.*)", self.text)
        self.first, self.target = self.tag("MEDIA-SEQUENCE"), self.tag("TARGETDURATION")
        self.names = {number: name for number, (_, name) in enumerate(entries, self.first)}
        self.durations = [float(duration) for duration, _ in entries]

    def tag(self, name):
        return int(re.search(rf"#EXT-X-{name}:(\d+)", self.text)[1])


def watch(seconds):
    """Checks each version of the playlist against section 6.2 as it appears."""
    snapshots = []
    for _ in paced(range(int(seconds * 10)), 10):
        snapshots.append(now := Snapshot())
        assert all(round(duration) <= now.target for duration in now.durations)
        assert now.first == snapshots[0].first or sum(now.durations) >= 3 * now.target - 0.001
        for before in snapshots:
            assert before.first <= now.first
            assert all(now.names.get(number, name) == name for number, name in before.names.items())
            if now.at - before.at < sum(before.durations):
                assert all(map(os.path.exists, before.names.values()))
    return snapshots


@pytest.mark.slow
@pytest.mark.parametrize("retention", ["--keep-size=10k", "--keep-for=1"])
def test_a_sliding_window(x11, retention):
    x11.start("a.m3u8", "--segment=1", retention)
    snapshots = watch(11)
    oldest = next(one.names[0] for one in snapshots if one.names)
    assert snapshots[-1].first >= 5 and not os.path.exists(oldest)


@pytest.mark.slow
def test_a_login_recording_goes_on_in_the_same_playlist(screen, user, client):
    user.write_config("[recordings.live]\noutput = 'a.m3u8'\nsegment = 1\nkeep_for = 3")
    user.run("daemon", "--detach")
    until(lambda: os.path.exists("a.m3u8") and Snapshot().first > 0)
    before = Snapshot()
    os.kill(client.status().recordings[0].pid, signal.SIGKILL)
    snapshots = watch(8)
    assert snapshots[0].first >= before.first
    assert any("#EXT-X-DISCONTINUITY\n" in one.text for one in snapshots)
    until(lambda: Snapshot().tag("DISCONTINUITY-SEQUENCE") == 1)
    assert not any("ENDLIST" in one.text for one in snapshots)


def test_overwriting_never_uses_a_sequence_number_again(screen, user):
    user.run("record", "a.m3u8", "--segment=1", "--duration=2")
    user.run("record", "a.m3u8", "--segment=1", "--duration=1", "--overwrite")
    assert list(Snapshot().names) == [2] and "ENDLIST" in Snapshot().text


def test_each_segment_begins_with_its_tables_and_the_counters_run_on(x11, log_in):
    log_in(PulseAudio())
    x11.user.run("record", "a.m3u8", "--segment=1", "--duration=3", "--audio=system")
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
@pytest.mark.parametrize("flags", [[], ["--audio=system"]], ids=["silent", "sound"])
def test_chromium_plays_it_every_time(x11, log_in, owned, flags):
    log_in(PulseAudio())
    x11.start("a.m3u8", "--keep-for=10s", *flags)
    Path("index.html").write_text('<video muted autoplay src="a.m3u8"></video>')
    site, browser = owned(Site(Path.cwd())), owned(Browser())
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
