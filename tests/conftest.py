import os
import subprocess
from contextlib import ExitStack, closing

import pytest
from hypothesis import settings

import recorder
from rig.portal import Gnome
from rig.sound import PipeWirePulse
from rig.stage import Stage
from rig.stalls import MachineStalled, StallWitness
from rig.user import User
from rig.wayland import Sway
from rig.x11 import Xvfb

collect_ignore = ["drivers", "gnome"]  # Each has a make target of its own.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def goes_through_pipewire(item):
    parameters = getattr(item, "callspec", None) and item.callspec.params.values()
    through = any(one is Gnome or one is PipeWirePulse for one in parameters or ())
    return through or "gnome" in item.fixturenames or item.get_closest_marker("pipewire")


def pytest_collection_modifyitems(items):
    """PipeWire works in real time: when the machine stalls, it drops data before we see it."""
    for item in filter(goes_through_pipewire, items):
        item.add_marker(pytest.mark.flaky(reruns=4, only_rerun=[MachineStalled.__name__]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    if not goes_through_pipewire(item):
        return (yield)
    witness = StallWitness()
    try:
        result = yield
    except BaseException as error:
        if (stalls := witness.stop()) and isinstance(error, Exception):
            raise MachineStalled(f"for {stalls} s") from error
        raise
    witness.stop()
    return result


@pytest.fixture
def user(monkeypatch):
    """Also becomes this process's environment and folder, for the Python interface."""
    user = User()
    for name in set(os.environ) - set(user.env):
        monkeypatch.delenv(name)
    for name, value in user.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(user.home)
    yield user
    logged = user.close()
    assert "Traceback" not in logged, logged


@pytest.fixture
def owned():
    """Closes what it is given at the end of the test."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def log_in(user, monkeypatch, owned):
    """Makes a desktop the user's session."""

    def log_in(desktop):
        owned(desktop)
        user.env |= desktop.env
        for name, value in desktop.env.items():
            monkeypatch.setenv(name, value)
        return desktop

    return log_in


@pytest.fixture
def screen(log_in):
    return log_in(Xvfb())


@pytest.fixture
def client(user):
    with recorder.Client() as client:
        yield client


@pytest.fixture(params=["core", "es"])
def context(request):
    from recorder.gl.egl import EglContext

    with closing(EglContext.headless(es=request.param == "es")) as context:
        context.make_current()
        yield context
        context.release()


@pytest.fixture(params=["cpu", "gpu"])
def convert(request):
    return request.param


@pytest.fixture(params=[Xvfb, Sway, Gnome], ids=["x11", "wlroots", "portal"])
def desktop(request, log_in):
    """Makes each kind of desktop that can be recorded, showing the card."""
    return lambda size=(640, 360): log_in(request.param(size))


@pytest.fixture
def stage(desktop, user, client, convert):
    """The installed command on each source and each convert path."""
    return lambda size=(640, 360): Stage(desktop(size), user, client, "--convert", convert)


@pytest.fixture
def x11(screen, user, client):
    return Stage(screen, user, client)


@pytest.fixture
def mount(user, root):
    folder = user.home / "disk"
    folder.mkdir()

    def mount(*arguments):
        subprocess.run(["mount", *arguments, folder], check=True)
        return folder

    yield mount
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def root():
    if os.geteuid() != 0:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this test needs root")
