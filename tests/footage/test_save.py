"""Exact saves of a replay buffer."""

import pytest

from rig.video import Video, every_number, probe
from rig.waiting import paced


@pytest.mark.parametrize("flags", ["", "--container=mkv --effort=high", "--codec=hevc"])
def test_a_save_holds_just_the_last_stretch(x11, flags):
    x11.start("--replay=5m", *flags.split())
    replaced_at = {}
    for number in paced(range(1, 16), 10):
        x11.play([number])
        replaced_at[number - 1] = x11.status().duration
    asked_at = x11.status().duration
    saved = x11.client.save(last=0.5)
    oldest = min((number for number, at in replaced_at.items() if at > asked_at - 0.52), default=15)
    assert saved.duration == 0.5 == pytest.approx(Video(saved.output).duration, abs=0.002)
    assert 15 in every_number(saved.output) <= set(range(oldest, 16)) and probe(saved.output)
