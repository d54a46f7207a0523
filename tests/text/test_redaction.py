"""`clip --redact`. The secret has a colour of its own, by which each result is judged."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import recorder
from recorder.footage.redaction import Redaction
from recorder.media.packet import AnnotationType
from recorder.text.secrets import Secret
from rig import secret_trials
from rig.footage import segment_path, text, write_footage
from rig.secret_trials import secret_pixels
from rig.video import Video, chapters, index_rows
from rig.x11 import Xvfb

SECRET, START = "ghp_Il1O0x9Kq72Zb", 1_700_000_400


def page(*rows):
    """Each row is its plain text, and then a part in the secret's colour."""
    parts = []
    for plain, secret in rows:
        before, whole = text(plain, (480, 30)), text(plain + secret, (480, 30))
        parts.append(np.where(whole == before, whole, 255 - (255 - whole) * [0.2, 1, 0.2]))
    return np.vstack([*parts, text("", (480, 30 * max(0, 4 - len(rows)) + 2))]).astype(np.uint8)


def typing(start=1.0):
    steps = range(len(SECRET) + 1)
    return [(start + n / 10 if n else 0, page(("Hello", ""), ("Key: ", SECRET[:n]))) for n in steps]


def keys(words, start):
    return [
        (
            start + n / 10,
            AnnotationType.KEY,
            {"key": "Return"} if key == "\n" else {"key": key, "text": key},
        )
        for n, key in enumerate(words)
    ]


@pytest.fixture
def login(user):
    marks = [
        *keys("hello\n", 0.1),
        *keys(SECRET, 1.1),
        (3.0, f"got {SECRET}!", {"data": {SECRET: [f"a {SECRET}", 1]}}),
    ]
    pictures = [*typing(), (4, page(("Hello", ""), ("Welcome", "")))]
    return write_footage("a.mp4", pictures, 5, START, index=True, marks=marks)


@pytest.mark.parametrize("given", ["env:TOKEN", r"re:ghp_\w+"])
def test_from_the_first_character_until_it_has_gone(login, user, given):
    flags = "--redact", given, "--redact=not there", "--input=keys", "--captions", "--verbose"
    done = user.run("clip", "a.mp4", "b.mp4", *flags, env={"TOKEN": SECRET})
    assert secret_pixels(login).max() > 300 and not secret_pixels("b.mp4").any()
    assert "covered secret 1 from 1.100 to 4.000 s" in done.stderr
    assert "NOTHING WAS REDACTED for secret 2" in done.stderr
    assert SECRET[4:10] not in done.stderr + Path("b.mp4.jsonl").read_text()
    assert SECRET[4:10].encode() not in Path("b.mp4").read_bytes()
    assert chapters("b.mp4") == [("got [redacted]!", 3)]
    assert index_rows("b.mp4", "mark")[0]["data"] == {"[redacted]": ["a [redacted]", 1]}
    assert "".join(row.get("text", "") for row in index_rows("b.mp4", "key")) == "hello"
    assert len(recorder.find("hello", "b.mp4")) >= 1 and recorder.find("welcome", "b.mp4")


def test_a_clip_a_gif_and_a_picture_that_end_while_it_is_half_typed(login):
    made = recorder.clip(login, "b.mp4", end=1.35, redact=SECRET, size="200%")
    assert not secret_pixels("b.mp4").any() and made.covered[0].time == 1.1
    recorder.clip(login, "b.gif", end=1.35, redact=SECRET)
    assert not secret_pixels("b.gif").any()
    assert recorder.clip(login, "b.png", at=1.25, redact=SECRET).covered
    assert not secret_pixels("b.png").any()


@pytest.mark.parametrize("given", [SECRET, r"re:ghp_\w{13}"])
@pytest.mark.parametrize("cut", [{"end": 1.45}, {"start": 2.35}])
def test_a_cut_through_the_typing_keeps_none_of_its_keys(user, given, cut):
    write_footage("a.mp4", [(0, page(("Password:", "")))], 4, START, True, keys(SECRET, 1.1))
    made = recorder.clip("a.mp4", "b.mp4", redact=given, input="keys", **cut)
    assert index_rows("b.mp4", "typing") and not index_rows("b.mp4", "key") and not made.notes


def test_a_cursor_that_touches_it_from_below(user):
    picture = page(("", SECRET), ("", ""))
    picture[22:44, [3, 12]] = picture[[22, 43], 3:13] = 0
    write_footage("a.mp4", [(0, picture)], 1)
    assert recorder.clip("a.mp4", "b.mp4", redact=SECRET).covered
    assert not secret_pixels("b.mp4").any()


def test_what_a_crop_leaves_out_is_not_listed_as_covered(login):
    assert not recorder.clip(login, "b.mp4", redact=SECRET, region="100x40+300+80").covered


def test_typing_that_goes_on_in_the_next_segment(user):
    pictures = typing()
    write_footage(segment_path("kiosk", START), pictures[:3], 1.3, START)
    rest = [(time - 1.3, picture) for time, picture in pictures[3:]]
    write_footage(segment_path("kiosk", START + 1.3), rest, 2, START + 1.3)
    recorder.clip("kiosk", "b.mp4", redact=SECRET, skip_idle=0.2)
    assert not secret_pixels("b.mp4").any()


@pytest.mark.parametrize("given", [SECRET, r"re:ghp_\w+"])
@pytest.mark.parametrize("cut", [8, 14])
def test_it_wraps_onto_the_next_line(user, given, cut):
    write_footage("a.mp4", [(0, page(("The key is ", SECRET[:cut]), ("", SECRET[cut:])))], 1)
    recorder.clip("a.mp4", "b.mp4", redact=given)
    assert not secret_pixels("b.mp4").any()


def test_it_comes_back_only_half_into_view(user):
    sheet = page(("One", ""), ("Two", ""), ("Three", ""), ("Four", ""), ("Key ", SECRET), ("", ""))
    tops = [60, 0, 5, 9, 12, 14, 12, 8, 0]
    write_footage("a.mp4", [(n / 2, sheet[top : top + 120]) for n, top in enumerate(tops)], 5)
    recorder.clip("a.mp4", "b.mp4", redact=SECRET)
    assert (
        not secret_pixels("b.mp4").any()
        and Video("b.mp4").last.rgb.min(axis=(0, 2))[100:].min() > 200
    )


def test_only_its_underscore_is_left_in_view(user):
    sheet = page(("Key ", SECRET), ("Two", ""), ("Three", ""), ("Four", ""), ("Five", ""))
    below = np.flatnonzero(sheet[:30, :, 1].min(axis=1) < 200)[-1] + 2
    sheet[below : below + 2, 80:90] = 204, 0, 204
    tops = [0, 10, below, 30]
    write_footage("a.mp4", [(n / 2, sheet[top : top + 120]) for n, top in enumerate(tops)], 3)
    recorder.clip("a.mp4", "b.mp4", redact=SECRET)
    assert not secret_pixels("b.mp4").any()


def test_a_dragged_window_paints_its_end_at_the_place_that_it_has_left(user):
    home = page(("One", ""), ("Key ", SECRET))
    end = np.flatnonzero(home[30:60].min(axis=(0, 2)) < 200)[-1]
    away, torn = np.roll(home, 460 - end, axis=1), home.copy()
    torn[:, 440:], away[:, 440:] = away[:, 440:], 255
    write_footage("a.mp4", [(0, away), (1, torn), (1.03, home)], 2)
    recorder.clip("a.mp4", "b.mp4", redact=SECRET)
    assert not secret_pixels("b.mp4").any()


def test_it_is_dragged_into_a_corner_until_only_its_top_shows(user):
    sheet = page(("", SECRET))[:30]
    pictures = [(0, text("", (480, 120)))]
    for time, cut, y in ((0.5, 0, 40), (1, 12, 110)):
        pictures.append((time, text("", (480, 120))))
        pictures[-1][1][y : y + 30, : 480 - cut] = sheet[: 120 - y, cut:]
    write_footage("a.mp4", pictures, 2)
    recorder.clip("a.mp4", "b.mp4", redact=SECRET)
    assert secret_pixels("a.mp4")[-1] > 50 and not secret_pixels("b.mp4").any()


def test_only_its_end_shows_and_in_another_shade(user):
    home = page(("", SECRET))
    end = np.flatnonzero(home.min(axis=(0, 2)) < 200)[-1]
    away = np.full_like(home, 255)
    away[60:, :45] = home[:-60, end - 40 : end + 5] * [0.4, 0.4, 0.4] + [153, 153, 153]
    write_footage("a.mp4", [(0, home), (1, away)], 2)
    recorder.clip("a.mp4", "b.mp4", redact=SECRET)
    assert secret_pixels("a.mp4")[-1] > 20 and not secret_pixels("b.mp4").any()


def test_no_file_is_written_if_the_text_is_still_there(login, monkeypatch):
    monkeypatch.setattr(Redaction, "with_covers", lambda _, __, frames: frames)
    for name, options in (("b.mp4", {}), ("b.png", {"at": 3})):
        with pytest.raises(recorder.OutputError, match="secret 1 can still be read") as refusal:
            recorder.clip(login, name, redact=SECRET, **options)
        assert SECRET[4:10] not in str(refusal.value) and not [*Path().glob("b.*")]


def test_no_error_and_no_log_has_the_secret(login, user, client):
    said = user.error("clip", "a.mp4", "b.mp4", f"--redact=re:{SECRET}(", status=2)
    said += user.error("clip", "a.mp4", "b.png", f"--at=text:{SECRET}9-1s", "--verbose", status=2)
    said += user.error("clip", "a.mp4", "b.mp4", f"--redact={SECRET}", "--from=mark:no", status=2)
    assert "it has: 'got [redacted]!'" in said
    with recorder.Client(verbose=True) as verbose:
        verbose.clip(login, "c.mp4", redact=[SECRET], start=f"text:{SECRET}")
    assert SECRET[4:10] not in said + user.daemon_log() and not secret_pixels("c.mp4").any()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 3, 5, 7, 10])
def test_in_real_programs(user, seed):
    with closing(Xvfb(secret_trials.SIZE, draw=False)) as screen:
        secret = secret_trials.record_trial(seed, screen, "a.mp4")
    recorder.clip("a.mp4", "b.mp4", redact=secret)
    assert secret_pixels("a.mp4").max() > 50 and not secret_pixels("b.mp4").any()


def test_a_long_secret_counts_when_the_model_drops_its_letters():
    secret = Secret("ghp_3XjsKDyaK40q4bNm1qMD")
    assert [part[:2] for part in secret.parts("ghp_3×jsKDy40q4b=1qD")] == [(0, 20)]
    assert not secret.parts("ghp_Km75CPnnrQn8elfVwDuN")
