"""The review page, in a real Chromium."""

import io
import os
import shlex
import shutil
import subprocess
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys

import recorder
from rig import card
from rig.browser import Site
from rig.footage import counting, segment_path, write_footage
from rig.video import Video
from rig.waiting import until

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\"> & $style"
START = datetime(2026, 3, 4, 14, 2).timestamp()


class Page:
    def __init__(self, browser, url):
        self.browser = browser
        browser.get("about:blank")
        browser.get(url)
        self.settled()

    def __getitem__(self, selector):
        return self.browser.find_element("css selector", selector)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def ask(self, expression):
        return self.browser.execute_script(f"return {expression}")

    def settled(self):
        until(lambda: self.ask("pendingTime === null && player.readyState > 1 && !player.seeking"))

    def press(self, *keys):
        for key in keys:
            ActionChains(self.browser).send_keys(key).perform()
            self.settled()

    def point_at(self, selector, share):
        target = self[selector]
        offset = (share - 0.5) * target.size["width"]
        return ActionChains(self.browser).move_to_element_with_offset(target, offset, 0)

    def number_in(self, selector):
        """Read from a screenshot, so that it is what a person sees."""
        luma = np.array(Image.open(io.BytesIO(self[selector].screenshot_as_png)).convert("L"))
        scale = min(luma.shape[1] / 640, luma.shape[0] / 360)
        top, left = round((len(luma) - 360 * scale) / 2), round((luma.shape[1] - 640 * scale) / 2)
        return card.read_counter(luma[top:, left:], scale=scale)

    def shows(self, number):
        return until(lambda: self.number_in("#player") == number)


@pytest.fixture
def review(user, browser):
    def review(*arguments):
        return Page(browser, Path(user.run("review", *arguments).stdout.strip()).as_uri())

    yield review
    browser.get("about:blank")  # The page must not outlive its files.
    assert [line for line in browser.get_log("browser") if line["level"] == "SEVERE"] == []


@pytest.fixture
def run(user):
    """It changes every 20 s. Its name and one of its labels try to be more than text."""
    marks = [(25.0, "logged in"), (65.0, HOSTILE)]
    return write_footage("-a #1 <b>?%20'.mp4", counting(range(5), 20), 100, START, marks=marks)


def test_marks_keys_and_links_lead_to_the_moment(review, run, browser):
    page = review("--", run)
    assert page["h1"].text == browser.title == run.name and not page.all("img")
    first, second = page.all("aside button")
    assert HOSTILE in second.text
    second.click()
    assert page.shows(3) and page["#wall"].text == "2026-03-04 14:03:05.0"
    for key, number in (("n", 4), ("p", 3), ("p", 2), ("[", 1), ("]", 3), (Keys.HOME, 0)):
        page.press(key)
        assert page.shows(number)
    page["#next"].click()
    page.press(" ")
    assert not page.ask("player.paused")
    page.press(" ")
    first.send_keys(Keys.ENTER)
    assert page.shows(1)
    assert Page(browser, page["#link"].get_attribute("href")).shows(1)


def test_the_strip_shows_activity_and_thumbnails(review, run):
    page = review("--", run)
    strip = np.array(Image.open(io.BytesIO(page["#strip"].screenshot_as_png)).convert("RGB"))
    blue = np.flatnonzero(strip[26, :, 2].astype(int) - strip[26, :, 0] > 60)
    assert set(np.round(blue / strip.shape[1] * 100)) == {20, 40, 60, 80}
    page.point_at("#strip", 0.5).perform()
    until(lambda: page.number_in("#thumbnail") == 2)
    assert page.shows(0)
    page.point_at("#strip", 0.9).click().perform()
    assert page.shows(4)


def test_a_thumbnail_does_not_rely_on_the_frame_being_there_when_a_seek_is_reported(review, run):
    """In about one seek of ten, a busy Chromium still has the frame from before at that moment."""
    page = review("--", run)
    page.ask("scout.addEventListener('seeked', (event) => event.stopImmediatePropagation(), true)")
    page.point_at("#strip", 0.5).perform()
    until(lambda: page.number_in("#thumbnail") == 2)


def test_skipping_idle_plays_every_change(review, run):
    page = review("--", run)
    page.press("s", " ")
    until(lambda: page.ask("player.ended"), timeout=40)
    played = page.ask(
        "Array.from(player.played, (_, n) => [player.played.start(n), player.played.end(n)])"
    )
    assert all(any(start < at < end for start, end in played) for at in (0.01, 20, 40, 60, 80))
    assert sum(end - start for start, end in played) < 50


def test_the_command_for_a_selection_cuts_it(review, run, user):
    page = review("--", run)
    page.press("n", "i", "n", "n", "o")
    subprocess.run(page["#command"].get_attribute("value"), shell=True, check=True)
    assert Video("clip.mp4").numbers == [1, 2]


def test_a_folder_has_a_list_and_a_day(review, user):
    for number, start in enumerate((START, START + 60, START + 6 * 3600)):
        write_footage(segment_path("kiosk", start), counting([number, number + 10], 30), 60, start)
    Path("kiosk/broken.mp4").write_text("no video")
    page = review("kiosk")
    assert [one.text.split()[0] for one in page.all("nav button")] == [
        "14:02:00",
        "14:03:00",
        "20:02:00",
    ]
    assert page.ask("[...document.images].map((one) => one.naturalWidth)") == [288] * 3
    page.press("n", "i", "n")
    assert page.shows(11)
    page.press(Keys.RIGHT, "o")
    user.run(*shlex.split(page["#command"].get_attribute("value").replace(" . ", " kiosk "))[1:])
    assert Video("clip.mp4").numbers == [10, 1, 11]
    page.point_at("#day-strip", 19 / 24).click().perform()
    assert page.shows(2)
    page.press("k", "k", Keys.END, Keys.LEFT, "s", " ")
    assert page.shows(12)  # The next segments follow by themselves, up to the very last picture.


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
        levels.append(
            np.mean(Image.open(io.BytesIO(page["footer"].screenshot_as_png)).convert("L"))
        )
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
    assert "pause" in page["aside button"].text
    page.press(Keys.END)
    assert page.shows(2)


@pytest.mark.parametrize("name", ["piece.mp4", "piece.mkv"])
def test_a_piece_of_a_longer_video_is_sought_from_its_own_start(review, run, name):
    shift = "-vf", "fps=1", "-map_chapters", "-1", "-output_ts_offset", "500", name
    subprocess.run(["ffmpeg", "-v", "error", "-i", f"./{run}", *shift], check=True)
    page = review(name)
    page.point_at("#strip", 0.5).click().perform()
    assert page.shows(2)
    page.press("n")
    assert page.shows(3)
