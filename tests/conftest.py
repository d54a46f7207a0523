import os
import signal
import subprocess
from contextlib import ExitStack, closing

import pytest
from hypothesis import settings

import recorder
from rig.portal import Gnome
from rig.sharing import SharedScreen, SharedUser
from rig.sound import PipeWirePulse, Player, PulseAudio
from rig.stage import Stage
from rig.stalls import MachineStalled, StallWitness
from rig.user import User
from rig.wayland import Sway
from rig.x11 import Xvfb

collect_ignore = ["drivers", "ext", "gnome", "vm"]  # Each has a make target of its own.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Under nohup, our programs would inherit an ignored SIGHUP. They do not inherit a handler.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


def runs_in_real_time(item):
    """Whether the test's picture or sound goes through PipeWire or PulseAudio."""
    parameters = getattr(item, "callspec", None) and item.callspec.params.values()
    kinds = [one[0] if isinstance(one, tuple) and one else one for one in parameters or ()]
    return (
        any(kind is server for kind in kinds for server in (Gnome, PipeWirePulse, PulseAudio))
        or {"gnome", "player"} & set(item.fixturenames)
        or item.get_closest_marker("real_time")
    )


def pytest_collection_modifyitems(items):
    """When the machine stalls, a real-time server drops data before we see it."""
    for item in filter(runs_in_real_time, items):
        item.add_marker(pytest.mark.flaky(reruns=4, only_rerun=[MachineStalled.__name__]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    if not runs_in_real_time(item):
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


@pytest.fixture(scope="session", autouse=True)
def shader_cache(tmp_path_factory):
    """Mesa keeps it in the home, where each test would compile the same shaders again."""
    os.environ["MESA_SHADER_CACHE_DIR"] = str(tmp_path_factory.mktemp("shaders"))


@pytest.fixture(scope="session")
def shared_user():
    with closing(SharedUser()) as user:
        yield user


@pytest.fixture(scope="session")
def shared_screen():
    with closing(SharedScreen()) as screen:
        yield screen


@pytest.fixture
def user(request, monkeypatch):
    """A user with an empty home. That is also this process's environment and folder.

    A test that has a `client` finds the worker's daemon running, unless it is marked `own_daemon`.
    """
    shares = "client" in request.fixturenames and not request.node.get_closest_marker("own_daemon")
    user = request.getfixturevalue("shared_user") if shares else User()
    for name in set(os.environ) - set(user.env):
        monkeypatch.delenv(name)
    for name, value in user.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(user.home)
    if shares:
        user.begin_test()
    yield user
    logged = user.end_test() if shares else user.close()
    assert "Traceback" not in logged, logged


@pytest.fixture
def owned():
    """Closes what it is given at the end of the test."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def join(user, monkeypatch):
    """Makes a server part of the user's session."""

    def join(server):
        user.env |= server.env
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        return server

    return join


@pytest.fixture
def log_in(join, owned):
    """Like `join`, and closes the server at the end of the test."""
    return lambda server: join(owned(server))


@pytest.fixture
def lent_screen(shared_screen):
    with shared_screen.lend() as screen:
        yield screen


@pytest.fixture
def screen(lent_screen, join):
    """An X server of 640x360 that shows the card.

    `lent_screen` comes first, so that it is taken back only after the user's programs have ended.
    """
    return join(lent_screen)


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


@pytest.fixture(
    params=[(Xvfb, "cpu"), (Xvfb, "gpu"), (Sway, "cpu"), (Gnome, "cpu")],
    ids=["x11-cpu", "x11-gpu", "wlroots", "portal"],
)
def route(request):
    """Each source once, and each convert path once. Neither knows of the other."""
    return request.param


@pytest.fixture
def stage(route, log_in, user, client):
    """Makes a stage on each route, with a desktop of that size."""
    kind, convert = route
    return lambda size=(640, 360): Stage(log_in(kind(size)), user, client, "--convert", convert)


@pytest.fixture
def x11(screen, user, client):
    return Stage(screen, user, client)


@pytest.fixture
def player(log_in, owned):
    """It plays a steady tone on the user's sound server."""
    return owned(Player(log_in(PulseAudio())))


@pytest.fixture(scope="session")
def shared_browser():
    from rig.browser import Browser  # The roots that some make targets use have no Selenium.

    with closing(Browser()) as browser:
        browser.set_window_size(1300, 800)
        yield browser


@pytest.fixture
def browser(shared_browser):
    yield shared_browser
    shared_browser.get("about:blank")  # A page must not go on playing beside the next test.
    shared_browser.get_log("browser")  # Reading it empties it.


@pytest.fixture(scope="session")
def shared_firefox():
    from rig.browser import Firefox

    with closing(Firefox()) as browser:
        browser.set_window_size(1300, 800)
        yield browser


@pytest.fixture(params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def any_browser(request):
    browser = request.getfixturevalue(
        "browser" if request.param == "chromium" else "shared_firefox"
    )
    yield browser
    browser.get("about:blank")
    browser.set_window_size(1300, 800)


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


@pytest.fixture
def do(screen):
    return lambda *steps: screen.run("xdotool", *(w for step in steps for w in step.split()))
