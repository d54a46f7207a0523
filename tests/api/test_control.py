"""The verbs inside the COMMAND of a `record`."""

import json
from pathlib import Path

from rig.video import probe


def test_verbs_inside_the_command_mean_its_recording(x11):
    x11.start("other.mp4", "--name=other")
    script = "recorder mark inside --data 1; recorder pause; recorder --json status > paused.json;"
    script += "recorder resume; recorder mark named --name other"
    x11.user.run("record", "a.mp4", "--", "sh", "-ec", script)
    (status,) = json.loads(Path("paused.json").read_text())["recordings"]
    assert (status["state"], Path(status["output"]).name) == ("paused", "a.mp4")
    script = "recorder mark lost"
    assert "could not start" in x11.user.error("record", "a.mp4", "--", "sh", "-c", script)
    x11.client.stop()
    for name, title in ("a.mp4", "inside"), ("other.mp4", "named"):
        assert [one["tags"]["title"] for one in probe(name)["chapters"]] == [title]
    assert not list(x11.user.sockets.glob("r[0-9]*"))
