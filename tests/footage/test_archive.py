"""A clip of a folder whose files come and go, are damaged, or lie elsewhere."""

import os
from pathlib import Path

import pytest

import recorder
from rig.footage import counting, segment_path, write_footage
from rig.video import Video, chapters, index_rows

START = 1.7e9


@pytest.fixture
def segments(user):
    """Eight of two seconds, which show their own number."""
    return [
        write_footage(
            segment_path("kiosk", start), counting([number]), 2, start, True, [(1, "mark")]
        )
        for number, start in enumerate(range(int(START), int(START) + 16, 2))
    ]


@pytest.mark.parametrize("options", [{}, {"skip_idle": 1}, {"fit": "20k"}])
def test_retention_may_delete_them_meanwhile(segments, options):
    def delete_all(*_):
        for path in Path("kiosk").iterdir():
            path.unlink()

    made = recorder.clip("kiosk", "a.mp4", progress=delete_all, **options)
    assert os.listdir("kiosk") == [] == made.notes and len(chapters("a.mp4")) == 8
    assert made.width < 640 or Video("a.mp4").numbers == list(range(8))
    assert not any("kiosk" in os.path.realpath(one) for one in Path("/proc/self/fd").iterdir())


@pytest.mark.parametrize("kept", ["nothing", "zeros", "header", "half a row", "garbage"])
def test_a_killed_segment_needs_no_index(segments, kept):
    video, index = segments[3], Path(f"{segments[3]}.jsonl")
    video.write_bytes(video.read_bytes()[:-1])  # Like a killed one, it has no trailer now.
    header, row = index.read_bytes().splitlines(True)[:2]
    left = {
        "zeros": bytes(4096),
        "header": header,
        "half a row": header + row[:30],
        "garbage": b"?\n",
    }
    index.write_bytes(left.get(kept, b""))
    made = recorder.clip("kiosk", "a.mp4", start=START + 5, end=START + 9)
    assert Video("a.mp4").numbers == [2, 3, 4] and made.gaps == []
    assert index_rows("a.mp4", "frame")[0]["wall"] == START + 5
    assert any("damaged" in note for note in made.notes) == (kept == "garbage")


@pytest.mark.parametrize("verb", ["clip", "review"])
@pytest.mark.parametrize("moved", ["", ".jsonl"], ids=["video", "index"])
def test_no_link_lets_a_source_be_replaced(user, segments, verb, moved):
    target = "b.mp4" if verb == "clip" else "b.html"
    os.rename(f"{segments[1]}{moved}", target)
    os.symlink(os.path.abspath(target), f"{segments[1]}{moved}")
    before = Path(target).read_bytes()
    with pytest.raises(recorder.UsageError, match="is the source"):
        getattr(recorder, verb)("kiosk", output=target, overwrite=True)
    assert Path(target).read_bytes() == before
