"""`screenshot`, `sources` and `doctor`."""

import re
import shlex

import numpy as np
from PIL import Image

from rig import card
from rig.waiting import until
from rig.x11 import Painter


def test_a_tilde_that_no_shell_expanded(screen, user):
    assert user.run("screenshot", "~/a.png").stdout == f"{user.home}/a.png\n"


def test_a_jpeg_screenshot(screen, user):
    assert user.json("screenshot", "a.JPG")["width"] == 640
    image = Image.open("a.JPG")
    assert image.format == "JPEG"
    assert np.abs(card.read_patches(np.array(image)) - card.PATCHES).max() <= 3
    user.run("screenshot", "b.png", "--size", "321x201")
    assert Image.open("b.png").size == (321, 201)


def test_doctor(screen, user):
    checks = {check["name"]: check for check in user.json("doctor")}
    assert "libx264" in checks["encoders"]["detail"] and checks["display"]["verdict"] == "ok"
    user.write_config("fsp = 1")
    report = user.run("doctor", "--display", ":4000", status=1).stdout
    assert re.search("fail config .*'fps'", report) and re.search("fail display .*:4000", report)


def test_what_sources_prints_can_be_given_back(screen, user, owned):
    window = owned(Painter(screen.name, (0, 0, 200, 100), True, 'it\'s \u200e"$odd"\\'))
    until(window.is_shown)
    printed = user.run("sources").stdout.splitlines()
    lines = {kind: rest for kind, *rest in map(shlex.split, printed)}
    (number, name, region, *_), (id, _, title) = lines["monitor"], lines["window"]
    for option, value in [
        *(("--monitor", one) for one in (number, name)),
        *(("--window", one) for one in (id, title)),
        ("--region", region),
        ("--display", lines["display"][0]),
    ]:
        user.run("screenshot", "a.png", "--overwrite", option, value)
