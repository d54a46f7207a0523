"""Times as people type them, in a folder of segments."""

import os
import shutil
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from PIL import Image

import recorder
from recorder.footage import video_file
from rig import card
from rig.footage import counting, segment_path, write_footage
from rig.video import Video


@pytest.fixture
def berlin(user, monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Berlin")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def segment(start, numbers, series="kiosk", named=None):
    """Each number shows for a minute."""
    start = datetime.fromisoformat(start).timestamp() if isinstance(start, str) else start
    path = segment_path("kiosk", named or start, series)
    return write_footage(path, counting(numbers, 60), 60 * len(numbers), start)


def number_at(text, **options):
    made = recorder.clip("kiosk", "a.png", at=text, overwrite=True, **options)
    return card.read_counter(np.array(Image.open(made.output).convert("L")))


def test_spellings_of_one_time(berlin):
    day = (datetime.now() - timedelta(days=1)).replace(hour=14, minute=0, second=0, microsecond=0)
    segment(day.timestamp(), range(4))
    two = day + timedelta(minutes=2)
    for text in (
        *("14:02", "14:02:30.5", " 2:02 PM", "2:02p.m.", "yesterday 14:02", "Yesterday at 2:02pm"),
        *(f"{two:%a} 14:02", f"{two:%A}, 14:02", f"{two:%F} 14:02", f"{two:%F}T14:02:00"),
        *(f"{two.astimezone(UTC):%F %H:%M} UTC", f"{two.astimezone(UTC):%F_%H:%MZ}", "120", "2m"),
        *(two.astimezone().isoformat(), f"{two:%F} 14:02 Europe/Berlin", "-90s", two.timestamp()),
        *(f"{two:%b %d} 14:02", f"{two:%d %B %Y}, 2:02pm", f"{two.astimezone():%F %H:%M %Z}"),
        *(f"{two.astimezone(UTC):%F_%H-%M-%SZ}", f"{time.time() - two.timestamp() - 9:.0f}s ago"),
    ):
        assert number_at(text) == 2, text
    assert number_at("yesterday 2pm") == 0
    recorder.clip("kiosk", "a.mp4", start=f"{two:%a} 14:01", end="14:03")
    assert Video("a.mp4").numbers == [1, 2]
    recorder.clip("kiosk", "b.mp4", start=f"{two.astimezone(UTC):%F %H:%M} UTC", end="+61s")
    assert Video("b.mp4").numbers == [2, 3]
    with pytest.raises(ValueError, match="empty"):
        recorder.clip("kiosk", "c.mp4", start="14:03", end="14:01")
    with pytest.raises(ValueError, match="14:02 for the clock"):
        number_at("14.02")
    for text in ("25:00", "13pm", "14:02 XYZ", "2026-13-01 10:00", "29/12/2026", "", "mar 14:02"):
        with pytest.raises(ValueError, match=r"^at |hour"):
            number_at(text)


def test_an_ambiguous_time_is_refused_with_the_choices(berlin):
    segment("2025-10-25 02:30+02:00", [1])
    segment("2025-10-26 02:30+02:00", [2])
    segment("2025-10-26 02:30+01:00", [3])
    segment("2025-10-27 09:00+01:00", [4])
    with pytest.raises(ValueError, match=r"02:30:00.000\+01:00, 2025-10-26 02:30:00.000\+02:00$"):
        number_at("2025-10-26 02:30")
    with pytest.raises(ValueError, match=r"more than once.*2025-10-25"):
        number_at("2:30")
    assert [number_at("2025-10-26 02:30:00.000+01:00"), number_at("9:00")] == [3, 4]
    with pytest.raises(ValueError, match="the clocks went forward"):
        number_at("2025-03-30 02:30")
    with pytest.raises(ValueError, match=r"covers 2025-10-25 02:30.* gap from 2025-10-25 02:31"):
        number_at("2025-10-25 12:00")


def test_a_stretch_over_midnight_and_a_damaged_segment(berlin):
    segment("2025-06-01 23:58", [1])
    segment("2025-06-01 23:59", [2]).write_bytes(b"")
    segment("2025-06-02 00:00", [3, 4])
    made = recorder.clip("kiosk", "a.mp4", start="2025-06-01 23:58:30", end="0:01")
    assert Video("a.mp4").numbers == [1, 3] and made.duration == 90
    assert [gap.end - gap.start for gap in made.gaps] == [60] and "21-59-00Z" in made.notes[0]


def test_a_stretch_may_begin_or_end_in_a_gap_but_not_outside_the_footage(berlin):
    for minutes, number in (0, 1), (10, 2), (20, 3):
        segment(1.7e9 + 60 * minutes, [number])
    made = recorder.clip("kiosk", "a.mp4", start=1.7e9 + 300, end=1.7e9 + 900)
    assert Video("a.mp4").numbers == [2]
    assert [round(gap.end - gap.start) for gap in made.gaps] == [300, 240]
    for start, end in (-60, 30), (100, 200), (1230, 2000):
        with pytest.raises(ValueError, match="it covers"):
            recorder.clip("kiosk", "b.mp4", start=1.7e9 + start, end=1.7e9 + end)


def test_a_bare_end_follows_the_start_that_was_typed_even_in_an_outage(berlin):
    for number, start in enumerate(("03-03 13:50", "03-03 15:00", "03-04 16:00")):
        segment(f"2026-{start}", [number])
    with pytest.raises(ValueError, match="does not show 2026-03-03 14:07"):
        recorder.clip("kiosk", "a.mp4", start="2026-03-03 14:02", end="14:07")


def test_unreadable_segments_at_the_edges_are_named_and_hide_no_other(berlin):
    paths = [segment(f"2026-03-03 {10 + number}:00", [number]) for number in range(6)]
    for number in (0, 2, 3, 5):
        paths[number].write_bytes(b"")
    made = recorder.clip("kiosk", "a.mp4")
    assert Video("a.mp4").numbers == [1, 4] and len(made.notes) == 4
    assert paths[5].name in recorder.clip("kiosk", "a.png").notes[0]
    recorder.clip("kiosk", "b.mp4", end="2026-03-03 11:30")
    recorder.clip("kiosk", "c.mp4", start="2026-03-03 13:30")
    assert (Video("b.mp4").numbers, Video("c.mp4").numbers) == ([1], [4])


def test_a_clock_that_went_back(berlin):
    segment(start := 1.7e9, [1, 2])
    for number, began in enumerate((start - 3600, start - 3540, start - 3480, start + 60), 1):
        path = segment(began, [10 + number], named=start + number)
        os.utime(path, (0, began + 60))
    assert [number_at(start - 3590), number_at(start - 3470)] == [11, 13]
    with pytest.raises(ValueError, match="several videos"):
        number_at(start + 70)


def test_several_series_and_other_files_in_one_folder(berlin):
    segment(1.7e9, [1], "left")
    segment(1.7e9, [2, 3], "right")
    recorder.clip("kiosk", "kiosk/old clip.mp4", name="right")
    with pytest.raises(ValueError, match="--name: left, right"):
        number_at(1.7e9)
    assert [number_at(1.7e9, name="left"), number_at(1.7e9 + 70)] == [1, 3]


def test_only_the_files_near_the_stretch_are_opened(berlin, monkeypatch):
    real, opened = segment(1.7e9, [1, 2]), []
    for number in (*range(-500, -2), *range(3, 500)):
        shutil.copy(real, segment_path("kiosk", 1.7e9 + 120 * number))
    for number in (-2, -1, 1, 2):
        segment(1.7e9 + 120 * number, [9, 9])
    read = video_file.read_trailer
    monkeypatch.setattr(
        video_file,
        "read_trailer",
        lambda file: opened.append(os.path.realpath(file.name)) or read(file),
    )
    recorder.clip("kiosk", "a.mp4", start=1.7e9 + 30, end=1.7e9 + 90)
    assert Video("a.mp4").numbers == [1, 2] and len(set(opened)) <= 4


@pytest.mark.parametrize(
    ("start", "end", "seconds"),
    [
        ("01:45:30 CEST", "03:15:30", 9000),  # The clocks go back in between.
        pytest.param("01:45:30 +02:00", "03:15:30", 9000, marks=pytest.mark.slow),
        pytest.param("02:10 CEST", "02:20", 600, marks=pytest.mark.slow),
        pytest.param("02:50 CEST", "02:10", 1200, marks=pytest.mark.slow),
        pytest.param("00:10 UTC", "01:10", 3600, marks=pytest.mark.slow),
    ],
)
def test_an_end_with_no_zone_is_on_the_clock_that_the_start_was(berlin, start, end, seconds):
    began = datetime.fromisoformat("2026-10-25T01:00+02:00").timestamp()
    write_footage(segment_path("kiosk", began), counting([1], size=(320, 180)), 4 * 3600, began)
    made = recorder.clip("kiosk", "a.mp4", start=f"2026-10-25 {start}", end=end, fps=0.1)
    assert made.end - made.start == pytest.approx(seconds, abs=0.01)
