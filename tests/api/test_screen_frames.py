"""`recorder.frames`."""

from contextlib import closing

import recorder
from rig import card
from rig.video import Video
from rig.waiting import paced


def test_frames_are_exact_and_a_slow_consumer_gets_the_newest(desktop):
    desktop = desktop((1023, 767))
    with closing(recorder.frames(cursor=False)) as frames:
        first = next(frames)
        for number in paced([*range(1, 13), 12, 12, 12], 30):
            desktop.show(number)
        second = next(frames)
    assert (first.rgb == card.picture(1023, 767)).all() and first.time < 0.1
    assert (second.rgb == card.picture(1023, 767, 12)).all() and second.time > 0.3
    assert 0 < sum(rect.area for rect in second.changed) < 10_000


def test_a_program_with_thousands_of_descriptors(desktop, user):
    desktop()
    user.python(
        "-c",
        "import os, resource, recorder\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))\n"
        "held = [os.open('/dev/null', os.O_RDONLY) for _ in range(2000)]\n"
        "assert len(list(recorder.frames(cursor=False, duration=0.3))) == 1\n"
        "recorder.record('a.mp4').stop()\n"
        "assert recorder.Client().start('b.mp4').state == 'recording'\n",
    )
    assert Video("a.mp4").numbers == [0]


def test_frames_of_a_still_screen_are_one(screen):
    (frame,) = recorder.frames(region="300x200+8+4", duration=1.2)
    assert (frame.rgb == card.picture(640, 360)[4:204, 8:308]).all()
