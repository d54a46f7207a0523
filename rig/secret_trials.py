"""A secret is typed, scrolled or dragged in a real program. Its own colour tells where it shows."""

import itertools
import random
import string
import time

import numpy as np

import recorder
from rig.programs import showing
from rig.video import shots

SIZE = 640, 360
KINDS = list(
    itertools.product(("typing", "scrolling", "dragging"), ("chromium", "gtk", "qt", "xterm"))
)
FAMILIES = "DejaVu Sans", "DejaVu Serif", "DejaVu Sans Mono"
WORDS = """
account archive battery browser cancel channel checkout connection customer delivery download
failed gateway invoice journal keyboard library loading message network offline order payment
pending printer quantity reader receipt refund request scanner server session settings shipping
storage ticket timeout update warning
""".split()  # noqa: SIM905


def phrase(chance, words=WORDS):
    text = " ".join(chance.sample(words, 2))
    return f"{text[0].upper()}{text[1:]} {chance.randrange(10, 10_000)}"


def _type(screen, chance, secret, _):
    screen.run("xdotool", "type", "--delay", str(chance.choice((40, 90, 160))), secret)
    time.sleep(0.5)
    screen.run("xdotool", "key", "--delay", "30", *["BackSpace"] * len(secret))


def _scroll(screen, chance, *_):
    for button in (5, 4, 5, 4):
        for _ in range(chance.randint(2, 6)):
            screen.run("xdotool", "click", str(button))
            time.sleep(chance.choice((0.03, 0.12, 0.3)))


def _drag(screen, chance, _, window):
    place = np.zeros(2)
    for _ in range(4):
        goal = np.array([chance.randint(-150, 560), chance.randint(-110, 300)])
        for step in np.linspace(place, goal, chance.randint(4, 14)).astype(int):
            screen.run("xdotool", "windowmove", "--", window, *map(str, step))
            time.sleep(0.02)
        place = goal
        time.sleep(0.15)


def record_trial(seed, screen, path):
    """Records the trial with that seed, and returns its secret."""
    chance = random.Random(seed)
    action, program = KINDS[seed % len(KINDS)]
    secret = "ghp_" + "".join(chance.choices(string.ascii_letters + string.digits, k=20))
    pixels, family = chance.choice((12, 13, 15, 18)), chance.choice(FAMILIES)
    count = {"typing": 2, "scrolling": 22, "dragging": 3}[action] + 14 * (
        program == "xterm" and action == "scrolling"
    )
    rows = [(phrase(chance), pixels, family, False) for _ in range(count)]
    if action != "typing":
        place = chance.randint(1, 3) if action == "dragging" else chance.randint(3, 7)
        rows.insert(-place if program == "xterm" else place, (secret, pixels, family, True))
    size = (500, 220) if action == "dragging" else SIZE
    with showing(program, screen, rows, chance.random() < 0.4, size, pixels) as window:
        screen.move_pointer(chance.randint(30, 300), chance.randint(70, 200))
        with recorder.record(path, display=screen.name):
            time.sleep(0.2)
            {"typing": _type, "scrolling": _scroll, "dragging": _drag}[action](
                screen, chance, secret, window
            )
            time.sleep(0.3)
    return secret


def secret_pixels(path):
    """For each frame, how many pixels have the secret's colour."""
    counts = []
    for shot in shots(path):
        red, green, blue = np.moveaxis(shot.rgb.astype(np.int16), -1, 0)
        counts.append(np.count_nonzero(np.minimum(red, blue) - green > 60))
    return np.array(counts)
