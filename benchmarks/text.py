"""`make bench-text`: how well and how cheaply text is read, beside Tesseract, and `--redact`."""

import heapq
import os
import random
import resource
import subprocess
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

import recorder
from benchmarks.service import run_parts
from rig import secret_trials
from rig.footage import clock, segment_path, text, write_footage
from rig.programs import chromium, record_still, running, showing
from rig.secret_trials import FAMILIES, phrase
from rig.user import RECORDER, User
from rig.video import shots
from rig.waiting import until
from rig.x11 import Xvfb

FULL_HD, START, SEGMENT = (1920, 1080), 1_700_000_400, 600
SIZES = 11, 11, 12, 13, 14, 16, 20, 28
LANGUAGES = {
    "German": "Größe Prüfung Zahlung fehlgeschlagen Übersicht Straße löschen Gerät zurück Änderung",
    "Russian": "ошибка оплата заказ принтер сеть загрузка карта чтение отмена сервер",
    "Japanese": "エラー 支払い 注文 プリンター 接続 読み込み カード 設定 キャンセル 完了しました",
}


def tesseract(path):
    """Reads each changed whole frame, at most one a second. Returns the text, and the CPU time."""
    said, before, next_at, spent = "", None, 0, 0.0
    with tempfile.NamedTemporaryFile(suffix=".pgm") as file:
        for shot in shots(path):
            if shot.time >= next_at and not np.array_equal(shot.luma, before):
                Image.fromarray(before := shot.luma).save(file.name)
                began = _children_cpu()
                command = "env", "OMP_THREAD_LIMIT=1", "tesseract", file.name, "-"
                said += subprocess.run(command, capture_output=True, text=True).stdout
                spent, next_at = spent + _children_cpu() - began, int(shot.time) + 1
    return "".join(said.lower().split()), spent


def _children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed_find(user, *arguments):
    """Returns the lines that `recorder find` prints, and what it cost."""
    done = user.run("find", *arguments, prefix=("time", "-f%e %U %S %M"), status=None)
    elapsed, in_user, in_kernel, peak = map(float, done.stderr.splitlines()[-1].split())
    cost = f"{elapsed:.1f} s, {in_user + in_kernel:.1f} s of CPU, {peak / 1000:.0f} MB"
    return done.stdout.splitlines(), cost


def _found(program, rows, dark, path, pixels=15):
    with (
        closing(Xvfb(FULL_HD, draw=False)) as screen,
        showing(program, screen, rows, dark, field=pixels),
    ):
        record_still(screen, path)
    return [text for text, *_ in rows if recorder.find(text, path)]


def phrases():
    """The absent phrases are the shown ones with another last digit, or another first word."""
    chance, shown, found, wrong, theirs = random.Random(1), 0, 0, 0, 0
    with tempfile.TemporaryDirectory() as folder:
        for program in ("chromium", "gtk", "qt", "xterm"):
            for dark in (False, True):
                path, pixels = Path(folder, f"{program}{dark}.mp4"), 11 if dark else 13
                rows = [
                    (phrase(chance), chance.choice(SIZES), chance.choice(FAMILIES), False)
                    for _ in range(50)
                ]
                texts = [row[0] for row in rows]
                ours = _found(program, rows, dark, path, pixels)
                said, _ = tesseract(path)
                other = sum("".join(one.lower().split()) in said for one in texts)
                absent = [f"{one[:-1]}{(int(one[-1]) + 6) % 10}" for one in texts]
                absent += [f"Absent {one.split(' ', 1)[1]}" for one in texts]
                wrong += sum(bool(recorder.find(one, path)) for one in absent)
                shown, found, theirs = shown + len(rows), found + len(ours), theirs + other
                missed = sorted(set(texts) - set(ours))
                theme = "dark" if dark else "light"
                yield (
                    f"{program}, {theme}",
                    f"{len(ours)} of 50; Tesseract {other}; missed {missed}",
                )
    yield "phrases found; by Tesseract", f"{found / shown:.1%}; {theirs / shown:.1%}"
    yield "absent phrases found", f"{wrong} of {2 * shown}"


def languages():
    chance = random.Random(2)
    with tempfile.TemporaryDirectory() as folder:
        for language, words in LANGUAGES.items():
            rows = [
                (phrase(chance, words.split()), chance.choice(SIZES), "sans-serif", False)
                for _ in range(50)
            ]
            try:
                found = _found("chromium", rows, False, Path(folder, f"{language}.mp4"))
                yield language, f"{len(found)} of 50"
            except recorder.UsageError as refusal:
                yield language, str(refusal)


def _kiosk_page():
    chance, page = random.Random(3), np.full((1080, 1920, 3), 255, np.uint8)
    for number in range(30):
        x, y = 100 + 600 * (number % 3), 200 + 80 * (number // 3)
        page[y : y + 44, x : x + 560] = text(phrase(chance), (560, 44), 28)
    return page


def _kiosk_segment(folder, start, seconds=SEGMENT):
    """A 1080p page of 30 lines with a clock. A dialog of three lines covers some for 20 s."""
    page, lines = _kiosk_page(), ("Card reader error", f"Code {start % 9973}", "Please try again")
    dialog = np.vstack([text(line, (700, 70), 36) for line in lines]) // 8 * 7
    dialogs = [
        (seconds / 3 + 0.5, dialog, 600, 400),
        (seconds / 3 + 20.5, page[400:610, 600:1300], 600, 400),
    ]
    pictures = heapq.merge(
        [(0, page)], clock(start, seconds, (1600, 20)), dialogs, key=lambda one: one[0]
    )
    return write_footage(segment_path(folder, start), pictures, seconds, start)


def kiosk():
    with closing(User()) as user:
        folder = user.home / "kiosk"
        files = [_kiosk_segment(folder, START + number * SEGMENT) for number in range(6)]
        lines, cost = timed_find(user, "card reader error", folder)
        yield "an hour of the kiosk, read for the first time", f"{cost}; {len(lines)} of 6 dialogs"
        ticks = [one for one in recorder.find(r"re:\d\d:\d\d:\d\d", folder) if one.wall % SEGMENT]
        said = {datetime.fromtimestamp(one.wall, UTC).strftime("%T") == one.text for one in ticks}
        yield "each time that its clock was read, it was right", f"{said == {True}}"
        _, spent = tesseract(_kiosk_segment(user.home / "short", START, 30))
        yield "Tesseract on that hour, from 30 s of it", f"{spent * 120:.0f} s of CPU"
        for number in range(6, 7 * 144):
            for suffix in ("", ".ocr"):
                os.link(
                    f"{files[number % 6]}{suffix}",
                    f"{segment_path(folder, START + number * SEGMENT)}{suffix}",
                )
        for query in ("card reader error", "never shown"):
            lines, cost = timed_find(user, query, folder)
            yield f"a week that has been read: {len(lines)} results", cost


def beside_a_recording():
    """The reader's own process gets two segments. The second is what each later one costs."""
    with closing(User()) as user:
        files = [_kiosk_segment(user.home / "kiosk", START + n * SEGMENT) for n in range(2)]
        python = str(Path(RECORDER).with_name("python"))
        worker = user.spawn(
            "-m", "recorder.footage.text_worker", program=python, stdin=subprocess.PIPE
        )
        process, spent = psutil.Process(worker.pid), []
        for file in files:
            print(f'"{file}"', file=worker.stdin, flush=True)
            until(Path(f"{file}.ocr").exists, 120)
            until(lambda: process.cpu_percent(0.3) == 0, 120)
            spent.append(sum(process.cpu_times()[:2]))
        cores = spent[0] / SEGMENT, (spent[1] - spent[0]) / SEGMENT
        memory = process.memory_info().rss / 1e6
        yield (
            "`--text`: the first segment; the next",
            "{:.4f}; {:.4f} cores, {:.0f} MB".format(*cores, memory),
        )


_SHOP = """<meta charset=utf-8><title>program</title><body style="font: 16px sans-serif; margin: 0">
<nav style="position: fixed; width: 240px; padding: 20px">{menu}</nav>
<main style="margin-left: 320px"></main><script>
const pages = {pages}, main = document.querySelector("main");
const show = () => {{ main.innerHTML = "<input>" + pages.shift(); main.firstChild.focus() }};
onkeydown = (event) => event.key == "Enter" && show(); show();
</script>"""


def browser_run():
    """Ten pages of 40 lines, with three steps on each: typing, scrolling, and on to the next."""
    chance = random.Random(4)

    def sentence():
        return " ".join(chance.choices(secret_trials.WORDS, k=chance.randint(2, 8))).capitalize()

    pages = ["".join(f"<p>{sentence()}" for _ in range(40)) for _ in range(11)]
    menu = "".join(f"<p>{phrase(chance)}" for _ in range(12))
    with closing(User()) as user, closing(Xvfb(FULL_HD, draw=False)) as screen:
        (page := user.home / "shop.html").write_text(_SHOP.format(menu=menu, pages=pages))
        with running(screen, lambda servers: chromium(servers, page.as_uri(), FULL_HD)):
            screen.move_pointer(1500, 500)
            with recorder.record(user.home / "run.mp4", display=screen.name):
                for _ in range(10):
                    for step in (
                        ("type", "--delay=80", phrase(chance)),
                        ("click", "--repeat=4", "5"),
                        ("key", "Return"),
                    ):
                        next_at = time.monotonic() + 10
                        screen.run("xdotool", *step)
                        time.sleep(next_at - time.monotonic())
        yield "five minutes in Chromium", timed_find(user, "never shown", "run.mp4")[1]
        yield "Tesseract on those", f"{tesseract(user.home / 'run.mp4')[1]:.0f} s of CPU"


def waiting():
    with closing(Xvfb(FULL_HD, draw=False)) as screen:
        screen.draw(_kiosk_page())
        began, delays = time.monotonic(), []
        recorder.wait_text("never shown", gone=True, display=screen.name)
        yield "`wait_text`: the first reading of the kiosk", f"{time.monotonic() - began:.1f} s"
        for number in range(10):
            screen.draw(text(f"Order {number}0{number} placed", (500, 44), 28), 700, 1020)
            began = time.monotonic()
            recorder.wait_text(f"order {number}0{number} placed", 5, display=screen.name)
            delays.append(time.monotonic() - began)
        yield (
            "a new line there: the median; the worst",
            f"{np.median(delays):.2f}; {max(delays):.2f} s",
        )


def redaction():
    leaks, refused, frames = [], [], 0
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(50):
            source, public = Path(folder, f"{seed}.mp4"), Path(folder, f"{seed}-public.mp4")
            with closing(Xvfb(secret_trials.SIZE, draw=False)) as screen:
                secret = secret_trials.record_trial(seed, screen, source)
            before = secret_trials.secret_pixels(source)
            assert before.max() > 50, seed
            frames += np.count_nonzero(before)
            try:
                recorder.clip(source, public, redact=secret)
            except recorder.OutputError:
                refused.append(seed)
                continue
            if (after := secret_trials.secret_pixels(public)).any():
                leaks.append((seed, int(np.count_nonzero(after)), int(after.max())))
    yield f"`--redact` in 50 trials, in which {frames} frames show the secret", ""
    yield "trials with a pixel of it left: the seed, the frames, the most pixels", f"{leaks}"
    yield "trials that were refused", f"{refused}"


if __name__ == "__main__":
    run_parts(
        __doc__, phrases, languages, kiosk, beside_a_recording, browser_run, waiting, redaction
    )
