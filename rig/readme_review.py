"""`make screenshot`: the review page of a real test run, in a real browser."""

import time
from contextlib import closing
from pathlib import Path

from rig.browser import Browser
from rig.review_page import Page
from rig.user import User

SHOP = """<title>Shop</title><body style="margin: 0; font: 22px sans-serif; background: #fafafa">
<div style="padding: 22px 60px; background: #14532d; color: white"><b>Fern & Moss</b></div>
<div style="padding: 20px 60px"><h1>Checkout</h1><p>2 × Maidenhair fern, 14 cm</p>
<style>input, button { position: absolute; top: 290px; font: inherit; padding: 10px }</style>
<input placeholder="Discount code"><button style="left: 400px; width: 110px"
 onclick="setTimeout(() => (total.innerHTML = 'Total: NaN', total.style.color = 'firebrick'), 400)"
>Apply</button>
<h2 id="total" style="position: absolute; top: 370px">Total: 24.00</h2></div>"""
SUITE = """
import pathlib, shutil, time, pytest
from selenium import webdriver

@pytest.fixture
def shop():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.add_experimental_option("excludeSwitches", ["enable-automation"])
    for flag in ("no-sandbox", "test-type", "disable-background-networking", "kiosk",
                 "window-position=0,0", "window-size=800,560"):
        options.add_argument(f"--{flag}")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as browser:
        browser.get(pathlib.Path("shop.html").absolute().as_uri())
        yield Shop(browser)

class Shop:
    def __init__(self, browser):
        self.find = browser.find_element

    def __repr__(self):
        return "<Shop>"

    def apply_code(self, code):
        for letter in code:
            self.find("tag name", "input").send_keys(letter)
            time.sleep(0.2)
        self.find("tag name", "button").click()
        print(f"POST /discount code={code}")
        time.sleep(1)

    @property
    def total(self):
        return self.find("id", "total").text

def test_basket_total(shop):
    assert shop.total == "Total: 24.00"

def test_discount_code(shop):
    shop.apply_code("SPRING10")
    assert shop.total == "Total: 21.60"

def test_unknown_code_is_refused(shop):
    shop.apply_code("X")
    assert shop.total == "Total: 24.00"

@pytest.mark.xfail(reason="Gift cards are not built yet")
def test_gift_card():
    assert False
"""

if __name__ == "__main__":
    with closing(User()) as user, closing(Browser()) as browser:
        (user.home / "shop.html").write_text(SHOP)
        (user.home / "test_checkout.py").write_text(SUITE)
        user.spawn("--record=failed", "--record-virtual=800x560", program="pytest").communicate()
        browser.set_window_size(1440, 900)
        Page(browser, (user.home / "recordings/index.html").as_uri())
        time.sleep(0.5)
        browser.save_screenshot(str(Path("docs/review.png").absolute()))
