"""The review page, in a real Chromium and Firefox."""

import itertools
import os
import shutil
import signal
import subprocess
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from selenium.webdriver import Keys

import recorder
from rig.browser import Browser, Site
from rig.footage import click, counting, segment_path, text, write_footage
from rig.review_page import Page
from rig.video import Video, numbers_so_far, videos_in
from rig.waiting import until

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\"> & $style"
START = datetime(2026, 3, 4, 14, 2).timestamp()


@pytest.fixture
def review(user, any_browser):
    def review(*arguments):
        return Page(any_browser, Path(user.run("review", *arguments).stdout.strip()).as_uri())

    yield review
    any_browser.get("about:blank")  # The page must not outlive its files.
    if isinstance(any_browser, Browser):
        assert [
            one for one in any_browser.get_log("browser") if one["source"] == "javascript"
        ] == []


@pytest.fixture
def kiosk(user):
    """Three segments of a minute: two in a row on a Wednesday, and one two days later."""
    for number, start in enumerate((START, START + 60, START + 54 * 3600)):
        pictures, marks = counting([number, number + 10], 30), [(40.0, f"order {number}")]
        write_footage(segment_path("kiosk", start), pictures, 60, start, marks=marks)
    return videos_in("kiosk")


def cut(page, user):
    """Runs the page's command in its folder, and returns the numbers in the clip."""
    command, folder = page["#command"].get_attribute("value"), page.ask("location.pathname")
    made = subprocess.check_output(command, shell=True, cwd=Path(unquote(folder)).parent, text=True)
    assert Path(made.strip()).parent == user.home
    return Video(made.strip()).numbers


@pytest.fixture
def run(user):
    """It changes every 20 s. Its name and one of its labels try to be more than text."""
    marks = [(25.0, "logged in"), (65.0, HOSTILE)]
    return write_footage("-a #1 <b>?%20'.mp4", counting(range(5), 20), 100, START, marks=marks)


def test_marks_keys_and_links_lead_to_the_moment(review, run, any_browser):
    page = review("--", run)
    assert page["h1"].text == any_browser.title == run.name and not page.all("img[onerror]")
    first, second = page.all("#moments li > button")
    assert HOSTILE in second.text
    second.click()
    assert page.shows(3) and page["#wall"].text == "Wed 4 Mar, 14:03:05"
    for key, number in (("n", 4), ("p", 3), ("p", 2), ("[", 1), ("]", 3), (Keys.HOME, 0)):
        page.press(key)
        assert page.shows(number)
    page["#next"].click()
    page.press(" ")
    assert not page.ask("player.paused")
    page.press(" ")
    first.send_keys(Keys.ENTER)
    assert page.shows(1)
    assert Page(any_browser, page["#link"].get_attribute("href")).shows(1)
    page.press("n")
    until(lambda: "t=40" in page.ask("location.hash"))
    any_browser.refresh()
    assert page.shows(2)


def test_the_strip_shows_activity_and_thumbnails(review, run):
    page = review("--", run)
    strip = page.picture_of("#strip")
    blue = np.flatnonzero(strip[45, :, 2].astype(int) - strip[45, :, 0] > 100)
    assert set(np.round(blue / strip.shape[1] * 100)) == {20, 40, 60, 80}
    page.point_at("#strip", 0.5).perform()
    until(lambda: page["#thumbnail"].is_displayed() and page.number_in("#thumbnail") == 2)
    assert page.shows(0)
    page.point_at("#strip", 0.9).click().perform()
    assert page.shows(4)


def test_a_thumbnail_does_not_rely_on_the_frame_being_there_when_a_seek_is_reported(review, run):
    """In about one seek of ten, a busy Chromium still has the frame from before at that moment."""
    page = review("--", run)
    page.ask("scout.addEventListener('seeked', (event) => event.stopImmediatePropagation(), true)")
    page.point_at("#strip", 0.5).perform()
    until(lambda: page["#thumbnail"].is_displayed() and page.number_in("#thumbnail") == 2)


def test_skipping_idle_plays_every_change(review, run):
    page = review("--", run)
    page.press("s", " ")
    until(lambda: page.ask("player.ended"), timeout=40)
    played = page.ask(
        "Array.from(player.played, (_, n) => [player.played.start(n), player.played.end(n)])"
    )
    assert all(any(start < at < end for start, end in played) for at in (0.01, 20, 40, 60, 80))
    assert sum(end - start for start, end in played) < 50


def test_a_selection_can_be_read_and_its_command_cuts_up_to_the_picture_on_show(review, run, user):
    page = review("--", run)
    page.press("n", "i", "n", "n", "o")
    assert page["#stretch"].text == "0:20.0 to 1:00.0 (40 s)" and cut(page, user) == [1, 2, 3]
    page.press("n", "i")  # A start after the end takes its place.
    assert cut(page, user) == [4]


def test_a_series_is_one_timeline_by_the_clock(review, kiosk, user):
    page = review("kiosk")
    assert page.shows(12) and (page["#day"].text, page["h1"].text) == ("Fri 6 Mar 2026", "kiosk")
    assert page.texts("nav li > button") == [
        "Fri 6 Mar\n1 min · 1 mark",
        "Wed 4 Mar\n2 min · 2 marks",
    ]
    assert page.texts("#moments .at") == ["14:02:40", "14:03:40", "20:02:40"]
    page.keep_sayings()
    for words, number in (
        ("wed 14:03:35", 11),
        ("2:02pm", 0),
        ("2026-03-06 20:02:01", 2),
        ("Thu 9:00", 11),
    ):
        page.press("g", words + Keys.ENTER)
        assert page.shows(number)
    assert "No footage on Thu 5 Mar at 09:00:00" in page.sayings
    page.press(Keys.PAGE_DOWN)
    assert page.shows(2)
    page.press(Keys.PAGE_UP, Keys.HOME, "n", "i", "n")
    assert page.shows(11)
    page.press("o")
    assert page["#stretch"].text.startswith("14:02:30.0 to 14:03:30.0") and cut(page, user) == [
        10,
        1,
        11,
    ]
    page.press(Keys.ESCAPE, Keys.END, "i", Keys.HOME)  # It must not end in the segment on show.
    assert cut(page, user) == [12] and len(videos_in("kiosk")) == 4  # The fourth file is the page.

    page["#spans button"].click()
    page.point_at("#strip", 5.5 / 7).perform()
    assert (
        page["#preview"].text.startswith("Thu 5 Mar")
        and "No footage for 2 days 6 h" in page["#preview"].text
    )
    page.press(*"+" * 21)
    assert page.ask("view.to - view.from") == 1
    page.press("s", " ")
    assert page.shows(12) and "Jumped over 2 days 6 h with no footage" in page.sayings


def test_playback_says_what_is_wrong_with_a_file_and_gets_past_it(review, user):
    def ffmpeg(path, *options):
        whole = ["ffmpeg", "-v", "error", "-y", "-i", "plain.mp4", *options, path]
        subprocess.run(whole, check=True)

    starts = [START + 2 * number for number in range(7)]
    paths = [
        write_footage(segment_path("kiosk", at), counting([100 + n]), 2, at)
        for n, at in enumerate(starts)
    ]
    write_footage("plain.mp4", counting(range(40), 0.1), 4)
    tone = "-f", "lavfi", "-i", "sine", "-t", "2"
    ffmpeg(
        paths[1],
        *tone,
        "-c:v",
        "libx265",
        "-preset",
        "ultrafast",
        "-x265-params",
        "log-level=0",
        "-map_metadata",
        "-1",
    )
    ffmpeg(
        paths[2],
        "-c:v",
        "libx264",
        "-preset",
        "ultrafast",
        "-map_metadata",
        "-1",
        "-movflags",
        "faststart",
    )
    os.truncate(paths[2], paths[2].stat().st_size * 3 // 4)
    os.truncate(paths[3], 1000)
    page = review("kiosk")
    paths[4].unlink()
    paths[5].write_bytes(paths[5].read_bytes()[:1000])
    plays_hevc = page.ask("player.canPlayType(MIME_TYPES.hevc)")
    expected = {1: "HEVC, which this browser cannot play", 3: "damaged", 4: "missing", 5: "damaged"}
    for number, words in expected.items():
        page.ask(f"show(videos[{number}])")
        page.settled()
        assert (number == 1 and plays_hevc) or words in page["#problem"].text
    assert str(user.home) not in Path("kiosk/review.html").read_text()
    page.ask("show(videos[2])")
    assert "truncated" in page["#notice"].text
    page.keep_sayings()
    page.press(Keys.HOME, " ")
    assert page.shows(106) and "was skipped" in page.sayings


def test_a_killed_recording_says_so_and_a_link_to_one_that_is_gone_opens_no_other(
    x11, review, any_browser
):
    started = x11.start("a.mp4")
    x11.play([1])
    until(lambda: 1 in numbers_so_far("a.mp4"), interval=0.2)
    os.kill(started.pid, signal.SIGKILL)
    x11.ended()
    page = review("a.mp4")
    assert "killed" in page["#notice"].text
    page.press(Keys.END)
    assert page.shows(1) and page["#copy-path"].is_displayed() and not page["#file"].is_displayed()
    page = Page(any_browser, Path("a.html").absolute().as_uri() + "#v=gone.mp4&t=1")
    assert "gone.mp4" in page["#problem"].text


def test_an_action_shows_its_pictures_its_place_and_its_data(review, user):
    data = {"log": ["line"] * 200, "end": "the last word"}
    marks = [
        (1.0, "one", {"data": data}),
        (1.0, "two"),
        *click(2.0, modifiers=["ctrl"]),
        *click(2.2, modifiers=["ctrl"]),
    ]
    write_footage("a.mp4", counting(range(2), 3.2), 8, START, index=True, marks=marks)
    page = review("a.mp4")
    page.press("]")
    assert "the last word" in page[".effect pre"].text
    page.press("]")
    assert "two" in page["#moments [aria-current]"].text  # It shares a frame with the first.
    page.press("]")
    assert "ctrl+double click" in page["#moments [aria-current]"].text
    assert "responded after 1.2 s" in page[".effect"].text
    assert page.shows(0, ".still") and page.shows(1, ".still", 1)
    before = page.picture_of(".still").astype(int)
    ring = np.argwhere((np.abs(before - (255, 45, 120)) < 30).all(axis=2)).mean(axis=0)
    assert ring * 640 / before.shape[1] == pytest.approx((200, 500), abs=6)
    page.all(".still")[1].click()
    assert page.shows(1) and page.all(".still")


def test_names_sort_by_number_and_a_list_is_one_stop_for_tab(review, user):
    for number in (1, 2, 10):
        marks = [(place / 10, f"mark {place}") for place in range(200)]
        write_footage(f"runs/run{number}.mp4", counting([number]), 21, marks=marks, index=True)
    page = review("runs")
    assert [text.split()[0] for text in page.texts("nav li > button")] == [
        "run1.mp4",
        "run2.mp4",
        "run10.mp4",
    ]
    stops = page.ask(
        "[...document.querySelectorAll('li > button')].filter((one) => !one.tabIndex).length"
    )
    page["nav [aria-current]"].send_keys(Keys.DOWN)
    page.press(Keys.ENTER)
    assert stops == 2 and page.shows(2)
    page.press(Keys.END)
    assert "mark 199" in page["#moments [aria-current]"].text


def test_on_a_phone_the_picture_stays_in_view_and_buttons_suit_a_finger(review, kiosk, any_browser):
    def stage_top():
        return page.ask("byId('stage').getBoundingClientRect().top")

    any_browser.set_window_size(390, 700)
    page = review("kiosk")
    assert page.ask("scrollY") == 0 and page.ask("innerWidth") <= 500
    assert page.ask("document.documentElement.scrollWidth <= innerWidth")
    page.press(Keys.HOME, "]", "]", "]")
    assert page.shows(12) and page.ask("scrollY") == 0
    page.ask("scrollTo(0, 5000)")
    assert page.ask("scrollY") > 100 and stage_top() == 0
    sizes = [one.size for one in page.all("button, select") if one.is_displayed()]
    assert len(sizes) > 15 and min(min(one.values()) for one in sizes) >= 44


def test_a_finger_taps_drags_and_pinches_the_timeline(user, browser, kiosk):
    def touch(*fingers):
        """Each finger goes from one x to another."""
        for kind, step in (
            ("touchStart", 0),
            ("touchMove", 0.5),
            ("touchMove", 1),
            ("touchEnd", None),
        ):
            points = [
                {"id": n, "x": x + step * (to - x), "y": y}
                for n, (x, to) in enumerate(fingers)
                if step is not None
            ]
            browser.execute_cdp_cmd(
                "Input.dispatchTouchEvent", {"type": kind, "touchPoints": points}
            )

    page = Page(browser, Path(recorder.review("kiosk")).as_uri())
    page.ask(f"setView({START}, 120)")
    left, y, width = page.ask(
        "(({x, y, width}) => [x, y + 40, width])(strip.getBoundingClientRect())"
    )
    touch([left + width * 0.8] * 2)
    assert page.shows(11)
    touch((left + 300, left + 300 - width / 4))
    until(lambda: page.ask("view.from") == pytest.approx(START + 30, abs=1))
    touch((left + 200, left + 100), (left + 300, left + 400))
    until(lambda: page.ask("view.to - view.from") == pytest.approx(40, abs=1))


def test_a_busy_day_is_not_drawn_again_while_it_plays(user, browser, kiosk):
    page = Page(browser, Path(recorder.review("kiosk")).as_uri())
    page.press(Keys.HOME)
    page.ask("window.bars = 0; strip.getContext('2d').fillRect = () => bars++")
    page.press(" ")
    until(lambda: page.ask("now()") > 0.5)
    assert page.ask("bars") == 0
    page.ask(
        "playback.video.reel.lanes.change = Array.from({length: 43000}, (_, n) => "
        f"[{START} + 2 * n, {START} + 2 * n]); showSpan(7 * DAY)"
    )
    assert 10 < page.ask("bars") < page.ask("strip.clientWidth")


def contrasts(page):
    """Yields the WCAG contrast of each colour of text on each background."""

    def luminance(name):
        digits = page.ask(f"getComputedStyle(strip).getPropertyValue('--{name}')")[1:]
        rgb = np.frombuffer(bytes.fromhex(digits * (6 // len(digits))), np.uint8) / 255
        linear = np.where(rgb < 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
        return linear @ (0.2126, 0.7152, 0.0722) + 0.05

    inks = map(luminance, ("text", "soft", "accent", "mark", "input", "pause", "failure", "good"))
    for pair in itertools.product(
        inks, map(luminance, ("page", "panel", "well", "chosen", "failure-well"))
    ):
        yield max(pair) / min(pair)


def test_a_page_works_as_an_artifact_in_light_and_dark(user, browser, run, owned):
    os.renames(run, "out/videos/a.mp4")
    recorder.review("out/videos/a.mp4", output="out/index.html")
    assert os.stat("out/index.html").st_mode & 0o777 == 0o600
    assert "exists" in user.error("review", "out/videos", "--output=out/index.html")
    shutil.move("out", "artifact")
    site = owned(Site(user.home / "artifact"))  # It takes no ranges.
    page = Page(browser, f"{site.url}index.html#t=45")
    assert page.shows(2)
    loaded = page.ask("performance.getEntriesByType('resource').map((one) => one.name)")
    assert all(site.url in name for name in loaded)
    levels = []
    for scheme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        levels.append(page.picture_of("footer").mean())
        assert min(contrasts(page)) >= 4.5
    assert levels[0] < 70 < 200 < levels[1]


def test_a_real_recording_shows_its_pause(x11, review):
    x11.start("a.mkv")
    x11.play([1])
    x11.client.pause()
    x11.desktop.show(2)
    x11.client.resume()
    x11.run_for(0.3)
    x11.client.stop()
    page = review("a.mkv")
    assert "pause" in page["#moments li > button"].text
    page.press(Keys.END)
    assert page.shows(2)


# In an MKV with B-frames, a seek in Firefox can land a few frames early.
@pytest.mark.parametrize(("name", "b_frames"), [("piece.mp4", "3"), ("piece.mkv", "0")])
def test_a_piece_of_a_longer_video_is_sought_from_its_own_start(review, run, name, b_frames):
    shift = "-vf", "fps=1", "-bf", b_frames, "-map_chapters", "-1", "-output_ts_offset", "500"
    subprocess.run(["ffmpeg", "-v", "error", "-i", f"./{run}", *shift, name], check=True)
    page = review(name)
    page.point_at("#strip", 0.5).click().perform()
    assert page.shows(2)
    page.press("n")
    assert page.shows(3)


def test_the_text_is_searched_and_outlined_only_if_it_was_asked_for(review):
    pictures = [
        (0, text("Welcome", (640, 360))),
        (20, text("Card reader error", (400, 44), 32), 200, 250),
    ]
    write_footage("a.mp4", pictures, 30)
    page = review("a.mp4", "--text")
    page["#sought"].send_keys("card  READER", Keys.ENTER)
    assert (page["#found"].text, page.ask("now()")) == ("1 hit", pytest.approx(20, abs=0.01))
    outline, stage = until(lambda: page.all("#outlines rect"))[0].rect, page["#stage"].rect
    assert outline["y"] > stage["y"] + stage["height"] / 2 and outline["width"] > 100
    page["#sought"].send_keys(Keys.ESCAPE)
    page.press(Keys.HOME)
    until(lambda: not page.all("#outlines rect"))
    assert not review("a.mp4", "--output=plain.html")["#sought"].is_displayed()
    assert "Card reader" not in Path("plain.html").read_text()
