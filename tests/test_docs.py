"""Runs the manual's examples, and holds its lists to the code."""

import re
import subprocess
from pathlib import Path

import pytest

from recorder.cli.main import recorder as commands
from recorder.config import layers
from recorder.config.options import CLIP_OPTIONS, DAEMON_OPTIONS, OPTIONS
from recorder.config.resolve import checked_autostart_names
from recorder.daemon.service import VERBS
from recorder.events import Event
from recorder.results import Reason, RecordingStatus, State
from rig import man_page
from rig.receivers import free_port
from rig.sound import PulseAudio

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCKS = {
    f"{name}-{number}": found
    for name, path in PAGES.items()
    for number, found in enumerate(
        re.findall(r"^```(sh|python|toml)\n(.*?)^```", path.read_text(), re.M | re.S)
    )
}


@pytest.mark.slow
@pytest.mark.parametrize(("language", "text"), BLOCKS.values(), ids=BLOCKS)
def test_an_example_runs(screen, user, log_in, language, text):
    if "--audio" in text:
        log_in(PulseAudio())
    if language == "toml":
        user.write_config(text)
        assert len(checked_autostart_names()) == text.count("[recordings.")
        return
    text = re.sub(r"(?<=127\.0\.0\.1:)\d+", str(free_port(2)), text)
    process = user.spawn("-ec" if language == "sh" else "-c", text, program=language)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 0, errors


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
