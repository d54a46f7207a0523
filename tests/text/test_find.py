"""`find`: what is read and when, and what is kept beside the video."""

import heapq
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import recorder
from recorder.footage import text_search
from rig.footage import clock, segment_path, text, write_footage
from rig.video import Video, videos_in
from rig.waiting import until

START, SIZE = 1_700_000_400, (480, 200)
BLANK = text("", SIZE)


def at(time, words, y=60):
    return time, text(words, (400, 30)), 20, y


@pytest.fixture
def dialogs(user):
    pictures = [(0, text("Welcome", SIZE)), at(1.5, "Error 47"), at(2.25, ""), at(4, "Error 41")]
    pictures += [at(4.3, ""), at(6, "Error 47", 120)]
    return write_footage("a.mp4", pictures, 8, START)


def times(*arguments, **options):
    return [
        (round(one.time, 3), round(one.duration, 3)) for one in recorder.find(*arguments, **options)
    ]


def test_the_command_gives_each_stay_to_the_frame(dialogs, user):
    first, second = user.json("find", "error 47", "a.mp4")
    assert (first["time"], first["duration"], first["wall"]) == (1.5, 0.75, START + 1.5)
    assert (first["video"], first["text"]) == (str(dialogs.absolute()), "Error 47")
    assert np.abs(np.subtract(first["box"], (22, 66, 73, 13))).max() <= 3
    assert (second["time"], second["box"][1]) == (6, first["box"][1] + 60)
    assert times("Error 41", dialogs) == [(4, 0.3)]
    assert times("re:Error 4\\d", dialogs, start=3, end=5) == [(4, 0.3)]
    assert "Error 41" in user.run("find", "env:X", "a.mp4", env={"X": "error 41"}).stdout
    assert user.run("find", "Error 4", "a.mp4", "--json", status=1).stdout == "[]\n"
    assert "the variable X is empty" in user.error("find", "env:X", "a.mp4", status=2)
    assert "--text-model" in user.error("find", "ошибка", "a.mp4", status=2)
    assert "wrong at character 2" in user.error("find", "re:a(", "a.mp4", status=2)


def test_a_text_is_a_moment(dialogs):
    made = recorder.clip(dialogs, "b.mp4", start="text:Error 41-1s", end="text:error 47")
    assert (made.start, made.duration) == (START + 3, 3.017)
    recorder.clip(dialogs, "b.png", at="text:Error 41")
    with pytest.raises(recorder.UsageError, match="never shows that text"):
        recorder.clip(dialogs, "c.png", at="text:Error 42")


@pytest.mark.parametrize("ground", [(255, 255, 255), (32, 33, 36)])
def test_colours_that_are_as_bright_as_their_ground(user, ground):
    picture = np.full((*SIZE[::-1], 3), ground, np.uint8)
    colours = {"Red alert": (200, 0, 0), "Blue link": (0, 0, 238), "Green light": (0, 200, 0)}
    for row, (words, colour) in enumerate(colours.items()):
        ink = 1 - text(words, (400, 30), 14) / 255
        picture[40 * row :][:30, :400] = ink * colour + (1 - ink) * ground
    write_footage("a.mp4", [(0, picture)], 1)
    assert {one.text for one in recorder.find("re:.+", "a.mp4")} == set(colours)


def test_a_line_that_moves_or_comes_back_is_read_once(user, model_calls):
    sheet = np.vstack([text(f"Line {number}{number} here", (480, 40)) for number in range(10)])
    offsets = [0, *range(0, 200, 7), 200, *range(200, 0, -13), 0]
    pictures = [(0.5 + number / 30, sheet[top : top + 200]) for number, top in enumerate(offsets)]
    write_footage("a.mp4", [(0, sheet[:200]), *pictures, (4, BLANK), (5, sheet[:200])], 6)
    (match,) = recorder.find("Line 55 here", "a.mp4")
    first_whole = next(number for number, top in enumerate(offsets) if top >= 19)
    assert match.time == pytest.approx(0.5 + first_whole / 30, abs=0.001)
    assert len(recorder.find("Line 00 here", "a.mp4")) == 3
    assert len(model_calls) == len(set(model_calls)) <= 10


def test_a_clock_is_read_from_its_digits_shapes(user, model_calls):
    write_footage("a.mp4", [(0, BLANK), *clock(START, 130, (100, 50))], 130, START)
    assert times("22:21:37", "a.mp4") == [(97, 1)] and times("22:22:08", "a.mp4") == [(128, 1)]
    assert len(model_calls) < 15


def test_dim_words_that_change_beside_a_bright_counter(user):
    def line(count, words):
        bright, dim = text(f"Step {count}", (66, 30)), text(words, (320, 30))
        return np.hstack([bright, 255 - (255 - dim) // 3])

    steps = line(1, "waiting"), line(2, "waiting"), line(3, "waiting"), line(3, "failed")
    write_footage("a.mp4", [(0, BLANK), *((n, one, 20, 60) for n, one in enumerate(steps, 1))], 5)
    assert times("failed", "a.mp4") == [(4, 1)]


def test_a_phrase_beside_a_racing_counter_and_one_that_is_typed(user, model_calls):
    counter = (at(1 + step / 30, f"Copying files {step * 37 % 1000}") for step in range(90))
    words = "git push origin"
    typed = (at(1 + step / 10, words[:step], 120) for step in range(1, len(words) + 1))
    write_footage("a.mp4", heapq.merge([(0, BLANK)], counter, typed, key=lambda one: one[0]), 5)
    assert times("copying files", "a.mp4") == [(1, 4)]
    ((time, _),) = times("git push", "a.mp4")
    assert time == pytest.approx(1.8, abs=0.02) and len(model_calls) < 15


def test_what_was_read_is_kept_privately_and_read_anew_if_it_is_wrong(dialogs, model_calls):
    def reads():
        model_calls.clear()
        assert times("Error 47", dialogs) == [(1.5, 0.75), (6, 2)]
        return bool(model_calls)

    kept = Path("a.mp4.ocr")
    dialogs.chmod(0o640)
    assert reads() and not reads() and kept.stat().st_mode & 0o777 == 0o640
    dialogs.chmod(0o600)
    assert not reads() and kept.stat().st_mode & 0o777 == 0o600
    whole = kept.read_bytes()
    for damaged in (b"", whole[:-9], whole[:60] + b"x" + whole[61:], os.urandom(500)):
        kept.write_bytes(damaged)
        assert reads() and not reads()
    shutil.copy(write_footage("b.mp4", [(0, text("Error 47", SIZE))], 8, START), dialogs)
    assert times("Error 47", dialogs) == [(0, 8)]
    recorder.clip("b.mp4", dialogs, overwrite=True)
    assert not kept.exists()


def test_an_interrupted_search_goes_on(dialogs, model_calls, monkeypatch):
    def interrupt(_, share):
        if share > 0.6:
            raise KeyboardInterrupt

    monkeypatch.setattr(text_search, "_CHUNK_CPU_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        recorder.find("Welcome", dialogs, progress=interrupt)
    model_calls.clear()
    assert times("Welcome", dialogs) == [(0, 8)] and model_calls == ["Error 47"]
    assert times("Error 47", dialogs) == [(1.5, 0.75), (6, 2)]


def test_a_folder_that_takes_no_file(dialogs, mount):
    folder = mount("-t", "tmpfs", "tmpfs")
    shutil.copy(dialogs, folder)
    assert os.system(f"mount -o remount,ro {folder}") == 0
    assert len(recorder.find("Error 47", folder)) == 2 and os.listdir(folder) == ["a.mp4"]


def test_a_stay_across_segments_is_one_and_a_bad_file_is_named(user):
    for start in (START, START + 10, START + 60):
        write_footage(segment_path("kiosk", start), [(0, text("Out of order", SIZE))], 10, start)
    segment_path("kiosk", START + 30).write_bytes(b"not a video")
    done = user.run("find", "out of order", "kiosk", "--json")
    assert done.stdout.count('"duration":20.0') == done.stdout.count('"duration":10.0') == 1
    assert "not searched: cannot read" in done.stderr
    assert times("out of order", "kiosk", start=START + 61) == [(0, 10)]


def test_another_programs_video(dialogs):
    assert os.system("ffmpeg -v error -i a.mp4 -map_metadata -1 -r 20 -fps_mode cfr b.mkv") == 0
    (match,) = recorder.find("Error 41", "b.mkv")
    assert (match.wall, round(match.time, 1)) == (None, 4)


def test_a_recording_reads_its_segments_and_retention_takes_the_text_along(x11):
    x11.desktop.draw(text("Card reader error", (400, 30)), 100, 300)
    x11.start("kiosk", "--segment=1s", "--text", "--keep-for=4s")
    first = until(lambda: [*Path("kiosk").glob("*.ocr")], 60)[0]
    until(lambda: not first.exists())
    assert len(recorder.find("card reader", "kiosk")) == 1  # also in the segment that is open
    x11.client.stop()
    until(lambda: all(Path(f"{one}.ocr").exists() for one in videos_in("kiosk")), 60)
    assert len([*Path("kiosk").glob("*.ocr")]) == len(videos_in("kiosk"))


def test_a_reader_that_cannot_run_does_not_harm_the_recording(x11, user):
    Path("model").mkdir()
    Path("model/broken.onnx").write_text("no model")
    x11.desktop.draw(text("Some text", (400, 30)), 100, 300)
    x11.start("kiosk", "--segment=1s", "--text", "--text-model=model")
    until(lambda: "text reader had ended" in str(x11.status().notes), 60)
    x11.play([1, 2])
    x11.client.stop()
    assert Video(videos_in("kiosk")[-1]).numbers[-1] == 2
    refusal = user.error("find", "text", "kiosk", "--text-model=model", status=2)
    assert "cannot load the model" in refusal


def test_without_the_extra_each_command_says_how_to_install_it(dialogs, x11, monkeypatch):
    monkeypatch.setattr("recorder.text.extra._MODULES", ("rapidocr", "not_installed"))
    for use in (
        lambda: recorder.find("a", dialogs),
        lambda: recorder.wait_text("a"),
        lambda: recorder.review(dialogs, text=True),
        lambda: recorder.clip(dialogs, "b.mp4", redact="a"),
        lambda: recorder.clip(dialogs, "b.png", at="text:a"),
    ):
        with pytest.raises(recorder.UsageError, match=r"recorderd\[text\]"):
            use()
