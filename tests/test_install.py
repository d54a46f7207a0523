"""Each way of installing gives a command that records, outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rig.manual import CHECKOUT
from rig.video import Video

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def run(*command, **how):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **how)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """The working tree without what git ignores, committed."""
    copy = tmp_path / "repository"
    listed = run(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT
    )
    for name in filter(None, listed.split("\0")):
        if (CHECKOUT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name, follow_symlinks=False)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "-m", "all"]):
        run(*git, *step)
    return copy


# OTHER_PYTHONS lists interpreters that the wheel is also tried with.
WAYS = [(way, sys.executable) for way in ("git", "sdist", "wheel")]
WAYS += [("wheel", python) for python in os.environ.get("OTHER_PYTHONS", "").split()]


@pytest.fixture(params=WAYS, ids=lambda way: way[0])
def installed(request, repository, tmp_path):
    way, python = request.param
    if way == "git":
        source = f"git+file://{repository}"
    else:
        run(sys.executable, "-m", "build", f"--{way}", repository)
        (source,) = (repository / "dist").iterdir()
        assert way == "sdist" or "-cp311-abi3-" in source.name
    run(python, "-m", "venv", tmp_path / "env")
    run(tmp_path / "env/bin/pip", "install", "--no-compile", source)
    shutil.rmtree(repository)
    return tmp_path / "env/bin/recorder"


def test_the_main_job(installed, screen, user):
    for number, convert in enumerate(["cpu", "gpu"]):
        run(installed, "start", f"{convert}.mp4", "--convert", convert)
        screen.show(number + 1)
        assert Video(run(installed, "stop").strip()).numbers == [number, number + 1]
    for name, flags in {"a.gif": [], "b.mp4": ["--capture", "texture"]}.items():
        run(installed, "record", name, "--duration", "0.1", *flags)
        assert Video(name).numbers == [2]
    assert (
        Video(run(installed, "clip", "cpu.mp4", "clip.mp4", "--from=0.01").strip()).last.number == 1
    )
    assert Path(run(installed, "review", "clip.mp4").strip()).exists()
    assert "_RECORDER_COMPLETE" in run(installed, "completions", "zsh")
    typed = {
        "_RECORDER_COMPLETE": "bash_complete",
        "COMP_WORDS": "recorder start --codec h",
        "COMP_CWORD": "3",
    }
    assert run(installed, env=os.environ | typed).split() == ["plain,h264", "plain,hevc"]
    assert "fps = 60" in run(installed, "config", "--example")
    assert str(installed.parent) in Path(run(installed, "service", "install").strip()).read_text()
    assert list(installed.parents[1].glob("lib/*/site-packages/recorder/py.typed"))
