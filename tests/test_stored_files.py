"""What users have stored with a release opens whole. That release made the files in `data`."""

import json
import os
import shutil
from datetime import datetime
from pathlib import Path

import pytest

import recorder
from recorder.config import layers
from recorder.config.options import Options
from recorder.outputs.series import parse_name
from rig import card
from rig.footage import counting, segment_path, write_footage
from rig.video import Video, index_rows, packets, videos_in
from rig.waiting import until

DATA = Path(__file__).with_name("data")


@pytest.fixture(params=sorted(DATA.iterdir()), ids=lambda path: path.name)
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


def test_the_trailer_of_version_0_2_tells_the_pauses_and_its_frames_are_copied(user):
    shutil.copy(DATA / "0.2.0/a.mp4", "a.mp4")  # without its index
    for number, mark in enumerate(marks(DATA / "0.2.0/a.mp4.jsonl"), 1):
        rgb = recorder.frame_at("a.mp4", datetime.fromtimestamp(mark["wall"] + 0.05))
        assert card.read_counter(rgb[..., 1]) == number
    assert len(recorder.clip("a.mp4", "b.mp4", end="-0.1s").gaps) == 1
    assert packets("b.mp4")[:3] == packets("a.mp4")[:3]


@pytest.mark.parametrize("lacks", [[], [0], [0, 1]], ids=["indexed", "mixed", "bare"])
def test_segments_of_version_0_1_go_with_newer_ones_and_by_their_names(user, lacks):
    shutil.copytree(DATA / "0.1.0/kiosk", "kiosk")
    old = videos_in("kiosk")
    began = parse_name(old[0].name).stamp
    for number in lacks:
        os.unlink(f"{old[number]}.jsonl")
    newer = segment_path("kiosk", began + 60, "lobby")
    write_footage(newer, counting([9], size=Video(old[0]).size), 1, began + 60, index=True)
    made = recorder.clip("kiosk", "a.mp4", start=began + 1, end=began + 60.5)
    assert Video("a.mp4").numbers[-2:] == [3, 9] and len(made.gaps) == 1
    assert index_rows("a.mp4", "frame")[0]["wall"] == pytest.approx(began + 1, abs=0.1)
    assert any("only its name" in note for note in made.notes) or 1 not in lacks


def test_two_files_of_version_0_1_in_one_folder_are_put_in_order(user):
    os.mkdir("both")
    for source, name in zip(videos_in(DATA / "0.1.0/kiosk"), ("z.mp4", "a.mp4"), strict=True):
        for ending in ("", ".jsonl"):
            shutil.copy(f"{source}{ending}", f"both/{name}{ending}")
    recorder.clip("both", "a.mp4")
    assert Video("a.mp4").numbers[-3:] == [1, 2, 3]
