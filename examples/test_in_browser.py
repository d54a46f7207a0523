"""Two browser tests, of which one fails and keeps its video.

pytest test_in_browser.py --record=failed --record-virtual 1280x720
"""

import os
import shutil

import pytest
from selenium import webdriver

PAGE = """<body style="font: 24px sans-serif; background: white">
<h1>Basket</h1><p>Items: <b id="count">0</b></p>
<button onclick="count.textContent++; document.body.style.background = 'gold'">Add</button>"""


@pytest.fixture
def page(tmp_path):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    options.add_argument("--window-position=0,0")
    options.add_argument("--window-size=1280,720")
    options.add_argument("--disable-background-networking")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    (tmp_path / "basket.html").write_text(PAGE)
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as browser:
        browser.get((tmp_path / "basket.html").as_uri())
        yield browser


def test_the_basket_starts_empty(page):
    assert page.find_element("id", "count").text == "0"


def test_one_click_adds_two(page, recording):
    recording.mark("click")
    page.find_element("tag name", "button").click()
    assert page.find_element("id", "count").text == "2"
