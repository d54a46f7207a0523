"""Holds the manual's links and lists to the code."""

import re
import subprocess

import pytest

from recorder.cli.main import recorder as commands
from recorder.config import layers
from recorder.config.options import CLIP_OPTIONS, DAEMON_OPTIONS, OPTIONS
from recorder.daemon.service import VERBS
from recorder.events import Event
from recorder.results import Reason, RecordingStatus, State
from rig import man_page
from rig.manual import PAGES


@pytest.mark.parametrize("path", PAGES.values(), ids=PAGES)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
            assert anchor in slugs


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("configuration.md", [f"--{key}".replace("_", "-") for key in OPTIONS]),
        ("clip.md", [f"--{key}".replace("_", "-") for key in {*CLIP_OPTIONS} - {"start", "end"}]),
        ("containers.md", [f"--{key}".replace("_", "-") for key in DAEMON_OPTIONS]),
        ("protocol.md", [event.__struct_config__.tag for event in Event.__subclasses__()]),
        ("protocol.md", [*State, *Reason]),
        ("usage.md", list(commands.commands)),
        ("protocol.md", [*VERBS, *RecordingStatus.__struct_fields__, *layers.SESSION_VARIABLES]),
    ],
)
def test_a_page_lists_everything(page, names):
    listed = re.findall(r"`([\w-]+)[^`]*`", PAGES[page].read_text().replace("--no-", "--"))
    assert set(names) - set(listed) == set()


def test_the_man_page_is_current_and_well_formed():
    assert man_page.PATH.read_text() == man_page.text(), "run `make man`"
    done = subprocess.run(
        ["man", "--warnings", "-l", man_page.PATH], capture_output=True, text=True
    )
    assert done.stderr == "" and "--keep-for DURATION" in done.stdout
