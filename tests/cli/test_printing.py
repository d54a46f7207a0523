"""What the commands print."""

from recorder.cli.printing import live_line
from recorder.results import RecordingStatus


def test_a_live_line_keeps_the_end_of_a_long_name():
    status = RecordingStatus(name="a", output=f"/videos/{'long-' * 20}run.mp4", source=":0")
    line = live_line(status, 60)
    assert len(line) <= 60 and "…" in line and "run.mp4  :0" in line
    assert line.endswith("Ctrl-C stops")
