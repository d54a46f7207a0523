"""What users have stored with a release opens whole. That release made the files in `data`."""

import json
import shutil
from datetime import datetime
from pathlib import Path

import pytest

import recorder
from recorder.config import layers
from recorder.config.options import Options
from rig import card
from rig.video import Video
from rig.waiting import until


@pytest.fixture(params=sorted(Path(__file__).with_name("data").iterdir()), ids=lambda p: p.name)
def stored(request, user):
    shutil.copytree(request.param, user.home, dirs_exist_ok=True)


def marks(index):
    rows = map(json.loads, index.read_text().splitlines())
    return [row for row in rows if row.get("type") == "mark"]


def test_the_config_file(stored, user):
    path = user.write_config(Path("config.toml").read_text())
    assert user.json("config")["settings"]["quality"] == {"value": "high", "origin": str(path)}


def test_the_key_file(stored, user):
    assert user.run("keygen", "--key-file=secret.key").stdout == Path("public.key").read_text()


@pytest.mark.parametrize(("source", "indexes"), [("a.mp4", "*.jsonl"), ("kiosk", "kiosk/*.jsonl")])
def test_recordings_and_their_indexes(stored, source, indexes):
    found = [row for index in sorted(Path().glob(indexes)) for row in marks(index)]
    pictures = [recorder.frame_at(source, datetime.fromtimestamp(row["wall"])) for row in found]
    assert [card.read_counter(rgb[..., 1]) for rgb in pictures] == [1, 2, 3]


def test_retention_goes_on_with_the_ledger(stored, x11):
    old = set(Path("kiosk").glob("lobby-*"))
    x11.start("kiosk", "--name=lobby", "--segment=1", "--keep-size=10k")
    assert len(old) >= 4
    until(lambda: not any(path.exists() for path in old))


@pytest.mark.parametrize("source", ["a.mp4", "kiosk"])
def test_a_clip_and_a_page_of_them(stored, source):
    recorder.clip(source, "clip.mp4", start=0.05)
    assert Video("clip.mp4").numbers[-3:] == [1, 2, 3] and len(marks(Path("clip.mp4.jsonl"))) == 3
    assert Path(recorder.review(source)).read_text().count('"type":"mark"') == 3


def test_a_config_that_names_amf_still_opens(user):
    user.write_config('encoder = "hevc_amf"\n')
    assert Options.parse(layers.merged({})).encoder == "hevc_vaapi"
