"""Which recording a verb means when it comes late or with no name."""

import contextlib
import os
from pathlib import Path

import pytest

from rig.logins import crash, log_in_with, state_of
from rig.patches import Leaps
from rig.video import Video
from rig.x11 import Painter

pytestmark = pytest.mark.own_daemon  # A daemon reads its login recordings when it starts.


def test_a_verb_with_no_name_spares_a_login_recording(x11):
    log_in_with(x11, "replay = '1m'")
    x11.start("q.mp4", "--duration", "0.2")
    x11.ended()
    for _ in range(2):
        x11.client.toggle()
    late = x11.user.run("stop")
    assert late.stdout == f"{x11.user.home / 'q.mp4'}\n" and "duration" in late.stderr
    for verb in (["stop"], ["pause"], ["stop", "--discard"]):
        assert "needs its --name: login" in x11.user.error(*verb)
    x11.client.pause("login")
    assert "needs its --name" in x11.user.error("resume")
    assert state_of(x11.client, "login") == ["paused"] and x11.client.save().frames


def test_a_late_save_takes_no_other_buffer_in_its_place(x11):
    log_in_with(x11, "replay = '1m'")
    x11.start("--replay=1m", "--region=64x64+0+0", "--duration=0.2", "--name=part")
    x11.ended()
    assert "pick one with --name: login, part" in x11.user.error("save")
    assert Video(x11.client.save(name="part").output).size == (64, 64)


def test_a_late_stop_stops_no_other_in_its_place(x11):
    x11.start("long.mp4", "--name", "long")
    x11.start("short.mp4", "--duration", "0.2")
    x11.ended()
    assert "short.mp4; nothing was done" in x11.user.error("stop")
    assert x11.status().state == "recording" and x11.client.stop().name == "long"
    x11.start("first.mp4", "--duration", "0.2", "--name", "first")
    x11.ended("first")
    x11.start("second.mp4", "--name", "second")
    assert x11.client.stop().name == "second"
    assert "nothing is being recorded" in x11.user.error("stop")
    assert "too late" in x11.user.error("stop", "--name", "first", "--discard")
    x11.start("gone.mp4", "--duration", "0.2", "--name", "gone")
    os.unlink(x11.ended("gone").output)
    assert x11.user.run("stop").stdout == "" and Video("first.mp4").numbers == [0]


@pytest.mark.parametrize("ending", ["window_closed", "display_lost", "crashed", "duration"])
def test_a_replay_can_be_saved_until_stop(x11, owned, ending):
    screen = x11.desktop
    x11.desktop = window = Painter(screen.name, (40, 30, 320, 180), title="app")
    window.draw_card()
    leaps = Leaps(x11.user)
    x11.user.start_daemon()
    x11.start("--replay=1m", "--window=app", "--duration=50")
    x11.play([1, 2])
    x11.run_for(0.15)
    x11.client.mark("it broke")
    if ending == "crashed":
        crash(x11, None)
    elif ending == "duration":
        leaps.leap(50)
    else:
        (window.close if ending == "window_closed" else screen.exit)()
    ended = x11.ended()
    assert ended.reason == ending and ended.replay > 0.1
    assert "until `stop`" in x11.user.run("status").stdout
    assert Video(x11.user.run("save").stdout.strip()).numbers == [0, 1, 2]
    x11.user.run("stop", status=int(ending in ("display_lost", "crashed")))
    assert "nothing is being recorded" in x11.user.error("save")
    assert x11.ended().replay is None
    assert not any("memfd" in one for one in descriptors_of(x11.client.status().pid))


def descriptors_of(pid):
    """What each leads to. One may close while they are being read."""
    targets = []
    for one in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(one))
    return targets
