"""`make screenshot`: the review page of a scripted run in a real browser."""

import os
import subprocess
import time
from contextlib import closing
from pathlib import Path
from unittest import mock

from selenium.webdriver import ActionChains

import recorder
from rig.browser import Browser
from rig.user import User
from rig.waiting import until

SHOP = """<title>Shop</title><body style="margin: 0; font: 22px sans-serif; background: #fafafa">
<div style="padding: 22px 60px; background: #14532d; color: white"><b>Fern & Moss</b></div>
<div style="padding: 20px 60px"><h1>Checkout</h1><p>2 × Maidenhair fern, 14 cm</p>
<style>input, button { position: absolute; top: 290px; font: inherit; padding: 10px }</style>
<input placeholder="Discount code"><button style="left: 400px; width: 110px"
 onclick="setTimeout(() => (total.innerHTML = 'Total: NaN', total.style.color = 'firebrick'), 400)"
>Apply</button>
<h2 id="total" style="position: absolute; top: 370px">Total: 24.00</h2></div>"""


def record_a_run(home):
    (home / "shop.html").write_text(SHOP)
    with recorder.record("checkout.mp4", virtual="1000x562", input="keys") as video:
        flags = ["--no-sandbox", "--test-type", "--no-first-run", "--disable-background-networking"]
        flags += ["--kiosk", "--window-position=0,0", "--window-size=1000,562"]
        shop = subprocess.Popen(
            ["chromium", *flags, home / "shop.html"], env=video.env, stderr=subprocess.DEVNULL
        )
        for pause, label, steps in [
            (5, "page loaded", "mousemove 180 315 click 1 sleep 1 type --delay 180 SPRING10"),
            (3, "code entered", "mousemove 450 315 click 1"),
            (2, "wrong total", "sleep 3 key ctrl+a"),
        ]:
            time.sleep(pause)
            video.mark(label)
            subprocess.run(["xdotool", *steps.split()], env=video.env, check=True)
        time.sleep(2)
        video.stop()
        shop.terminate()


if __name__ == "__main__":
    target = Path("docs/review.png").absolute()
    with closing(User()) as user, mock.patch.dict(os.environ, user.env, clear=True):
        os.chdir(user.home)
        record_a_run(user.home)
        with closing(Browser()) as browser:
            browser.set_window_size(1240, 860)
            browser.get(Path(recorder.review("checkout.mp4")).as_uri())
            browser.find_element("xpath", "//button[contains(., 'code entered')]").click()
            ActionChains(browser).send_keys("i").perform()
            browser.find_element("xpath", "//button[contains(., 'wrong total')]").click()
            strip = browser.find_element("id", "strip")
            ActionChains(browser).send_keys("o").move_to_element_with_offset(
                strip, -20, 0
            ).perform()
            until(lambda: browser.execute_script("return !player.seeking && !scout.seeking"))
            time.sleep(0.5)
            browser.save_screenshot(str(target))
