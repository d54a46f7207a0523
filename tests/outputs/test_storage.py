"""Files that are renamed, deleted or replaced while they are written."""

import os
import shutil
from datetime import datetime
from pathlib import Path

import pytest

import recorder
from rig import card
from rig.video import Video
from rig.waiting import until


def test_a_renamed_file_is_followed_with_its_index(x11):
    x11.start("a.mp4", "--index")
    os.renames("a.mp4", "moved/b.mp4")
    until(lambda: x11.status().output.endswith("moved/b.mp4"))
    Path("a.mp4").write_text("another file")
    x11.play([1])
    moment = datetime.now()
    assert x11.stop().numbers == [0, 1] and Path("a.mp4").read_text() == "another file"
    assert card.read_counter(recorder.frame_at("moved/b.mp4", moment)[..., 1]) == 1


@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
def test_discard_after_a_rename(x11, name):
    x11.start(name, "--index")
    os.rename(name, "renamed")
    x11.client.stop(discard=True)
    assert os.listdir() == ["run"]


@pytest.mark.parametrize("name", ["out/a.mp4", "out/a.mkv", "out/a.gif"])
def test_a_deleted_file_is_saved_anew(x11, name):
    x11.start(name, "--index")
    x11.play([1])
    events = x11.client.events(timeout=20)
    shutil.rmtree("out")
    event = next(events)
    assert (event["event"], event["output"]) == ("output_restored", os.path.abspath(name))
    x11.play([2])
    os.unlink(name)  # Only the close can notice this one.
    assert x11.stop().numbers == [0, 1, 2]
    assert sorted(os.listdir("out")) == [Path(name).name, f"{Path(name).name}.jsonl"]


def test_a_file_that_another_has_replaced_is_saved_beside_it(x11):
    x11.start("a.mp4")
    Path("other").write_text("precious")
    os.replace("other", "a.mp4")
    x11.play([1])
    assert x11.client.stop().output.endswith("a_2.mp4")
    assert Video("a_2.mp4").numbers == [0, 1] and Path("a.mp4").read_text() == "precious"


@pytest.mark.parametrize("harm", [shutil.rmtree, lambda path: os.rename(path, "moved")])
@pytest.mark.parametrize("arguments", ["out --segment=1h", "out --sequence", "out/a.m3u8"])
def test_the_printed_path_exists_whatever_became_of_the_folder(x11, arguments, harm):
    x11.start(*arguments.split())
    harm("out")
    x11.play([1])
    printed = Path(x11.client.stop().output)
    assert printed.is_file() or list(printed.glob("[!.]*"))
