"""The review page in a browser, as a person sees it and works it."""

import io

import numpy as np
from PIL import Image
from selenium.webdriver import ActionChains

from rig import card
from rig.waiting import until

_IS_SETTLED = """!byId("problem").hidden && !playback.isPlaying
    || playback.pendingTime === null && player.readyState > 1 && !player.seeking"""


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

    def texts(self, selector):
        return [one.text for one in self.all(selector)]

    def ask(self, expression):
        # Through `eval`, since Firefox runs our script apart from the page's own names.
        return self.browser.execute_script("return window.eval(arguments[0])", expression)

    def settled(self):
        until(lambda: self.ask(_IS_SETTLED))

    def press(self, *keys):
        for key in keys:
            ActionChains(self.browser).send_keys(key).perform()
            self.settled()

    def point_at(self, selector, share):
        target = self[selector]
        offset = round((share - 0.5) * target.size["width"])
        return ActionChains(self.browser).move_to_element_with_offset(target, offset, 10)

    def picture_of(self, selector, number=0):
        png = self.all(selector)[number].screenshot_as_png
        return np.array(Image.open(io.BytesIO(png)).convert("RGB"))

    def number_in(self, selector, number=0):
        """Read from a screenshot, so that it is what a person sees."""
        luma = self.picture_of(selector, number)[..., 1]
        scale = min(luma.shape[1] / 640, luma.shape[0] / 360)
        top, left = round((len(luma) - 360 * scale) / 2), round((luma.shape[1] - 640 * scale) / 2)
        return card.read_counter(luma[top:, left:], scale=scale)

    def shows(self, number, selector="#player", place=0):
        return until(lambda: self.all(selector) and self.number_in(selector, place) == number)

    def keep_sayings(self):
        """From now on, `sayings` has all that the page has said, however briefly."""
        self.ask(
            "window.sayings = []; void new MutationObserver(() => sayings.push(said.textContent))"
            ".observe(said, { childList: true })"
        )

    @property
    def sayings(self):
        return " ".join(self.ask("window.sayings"))
