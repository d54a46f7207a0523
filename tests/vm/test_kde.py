"""KWin with KDE's own portal, dialog and lock screen, in shared memory and in dma-bufs."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

import recorder
from recorder.gl import dmabuf as gl
from recorder.media.dmabuf import LINEAR, ImportFailed
from recorder.media.frame import PixelsNeeded
from recorder.media.geometry import Rect
from recorder.sources import texture_canvas
from recorder.sources.portal import pods, share, stream
from rig import card
from rig.dmabuf import InProcess, held_resources
from rig.kde import FIRST, REGION, SECOND, SECOND_SIZE, SHARE, SIZE, WORKSPACE, Kde
from rig.patches import FORK_SERVER, patch
from rig.stage import Stage
from rig.waiting import paced

SECRET, SECRET_COLOUR = Rect(200, 200, 100, 60), (250, 10, 120)
# KWin has no such format in shared memory, so PipeWire can agree only on a dma-buf.
ONLY_DMABUFS = """
from recorder.sources.portal import pods
any_format = pods._format
pods._format = lambda fps, codes, modifiers=(): any_format(
    fps, codes if modifiers else [pods.VideoFormat.XBGR_210LE], modifiers
)
"""


@pytest.fixture(scope="module")
def shared_kde():
    with closing(Kde()) as kde:
        yield kde


@pytest.fixture(scope="module")
def consents(tmp_path_factory):
    return tmp_path_factory.mktemp("state")


@pytest.fixture
def kde(shared_kde, join, shared_context, user, consents, monkeypatch):
    """The dialog takes a while, so the tests share what it has answered."""
    shared_context.make_current()
    shared_kde.reset_monitors()
    shared_kde.painter.draw_card()
    monkeypatch.setenv("XDG_STATE_HOME", user.env.setdefault("XDG_STATE_HOME", str(consents)))
    return join(shared_kde)


@pytest.fixture
def own_consents(kde, monkeypatch, user):
    monkeypatch.setenv("XDG_STATE_HOME", str(user.home / "state"))


@pytest.fixture
def open_screen(kde, owned):
    def open_screen(*picks, route="memory", then=lambda: None, cursor=False, **options):
        """If the dialog comes, it makes these picks."""
        opening = ThreadPoolExecutor(1).submit(InProcess, cursor=cursor, **options)
        if kde.choose(*picks, unless=opening.done):
            then()
        screen = owned(opening.result())
        return screen.move_to_gpu() if route == "dmabuf" else screen

    return open_screen


@pytest.fixture(params=["memory", "dmabuf"])
def route(request):
    return request.param


def test_a_monitor_shows_each_change_and_is_asked_for_once(kde, open_screen, route):
    open_screen(FIRST, monitor="Virtual-1").close()
    screen = open_screen(monitor="active", route=route)
    for number in range(1, 11):  # That is more than there are buffers.
        kde.show(number)
        screen.wait_for(card.picture(*SIZE, number))
    screen.look_again()
    assert screen.source.route == route and not screen.warnings.current()


def test_explicit_fences_serve_a_driver_that_has_no_others(kde, open_screen, monkeypatch):
    monkeypatch.setattr(share, "has_implicit_fences", lambda: False)
    screen = open_screen(FIRST, monitor="Virtual-1", route="dmabuf")
    kde.show(1)
    screen.wait_for(card.picture(*SIZE, 1))
    assert screen.source.route == "dmabuf"
    monkeypatch.setattr(stream, "has_explicit_fences", lambda: False)
    with pytest.raises(PixelsNeeded, match="does not say when"):
        open_screen(monitor="Virtual-1", route="dmabuf")
    monkeypatch.setattr(share, "has_implicit_fences", lambda: True)
    assert (open_screen(monitor="Virtual-1", route="dmabuf").rgb == card.picture(*SIZE, 1)).all()


def test_a_window(kde, open_screen, route):
    screen = open_screen(FIRST, window="card", route=route)
    kde.show(1)
    screen.wait_for(card.picture(*SIZE, 1))


@pytest.mark.parametrize("picks", [(FIRST, SECOND), (WORKSPACE,)], ids=["both", "workspace"])
def test_two_monitors(kde, own_consents, open_screen, owned, picks):
    screen = open_screen(*picks, SHARE, route="dmabuf", mask="200x100+700+150")
    owned(kde.painter_on("Virtual-2", SECOND_SIZE, 2))
    expected = np.zeros((600, 1440, 3), np.uint8)
    expected[:, :800], expected[:480, 800:] = card.picture(*SIZE), card.picture(*SECOND_SIZE, 2)
    expected[150:250, 700:900] = 0
    screen.wait_for(expected)


def test_a_mask_holds_in_every_frame_when_the_scale_and_the_mode_change(
    kde, open_screen, owned, route
):
    def shows_no_secret():
        assert not (np.abs(screen.rgb.astype(int) - SECRET_COLOUR).max(axis=2) < 40).any()

    unmasked = open_screen(FIRST, monitor="Virtual-1")
    owned(kde.panel(SECRET, SECRET_COLOUR))  # It would have covered the dialog.
    unmasked.follow_until(lambda: (unmasked.rgb[SECRET.slices] == SECRET_COLOUR).all())
    unmasked.close()
    screen = open_screen(monitor="Virtual-1", route=route, mask=str(SECRET))
    for setting, scale, width in (
        ("scale.1.5", 1.5, 800),
        ("mode.1024x768@60", 1.5, 1024),
        ("scale.1", 1, 1024),
        ("mode.800x600@60", 1, 800),
    ):
        kde.configure("Virtual-1", setting)
        middle = int(250 * scale), int(230 * scale)
        screen.follow_until(
            lambda width=width, middle=middle: (
                screen.feed.frame.size.width == width and not screen.feed.frame.shows(*middle)
            ),
            shows_no_secret,
        )
        screen.look_again()
        shows_no_secret()
    assert screen.source.route == route and screen.rgb.any()


def test_a_shared_region_is_not_remembered_as_the_desktop(kde, own_consents, open_screen):
    region = open_screen(REGION, SHARE, then=lambda: kde.drag_region(100, 100, 400, 300))
    assert region.rgb.shape < (300, 400)
    assert open_screen(WORKSPACE, SHARE).rgb.shape == (600, 1440, 3)


def test_the_lock_screen_is_recorded_in_place_of_the_desktop(kde, open_screen, route):
    screen = open_screen(FIRST, monitor="Virtual-1", route=route)
    kde.lock()
    screen.follow_until(lambda: np.abs(card.read_patches(screen.rgb) - card.PATCHES).mean() > 50)
    kde.unlock()
    kde.show(1)
    screen.wait_for(card.picture(*SIZE, 1))
    assert screen.source.route == route


def test_each_position_of_the_pointer_arrives(kde, own_consents, open_screen, route):
    """With one monitor, the pointer comes apart from the picture."""
    kde.configure("Virtual-2", "disable")
    screen = open_screen(FIRST, monitor="Virtual-1", route=route, cursor=True)
    kde.move_pointer(50, 300)
    kde.painter.set_cursor()
    for x in range(100, 400, 10):
        for burst in range(x % 7, -1, -1):
            kde.move_pointer(x - burst, 300)
        screen.follow_until(
            lambda x=x: (pointer := screen.feed.frame.pointer) and pointer.position == (x, 300)
        )
    for moves in range(1, 7):  # Nothing is painted meanwhile, as in a pause.
        kde.show(moves)
        for x in paced(range(moves), 20):
            kde.move_pointer(x, 300)
        screen.follow_until(lambda x=x: screen.feed.frame.pointer.position == (x, 300))
        screen.wait_for(card.picture(*SIZE, moves))


def test_a_failed_import_drops_its_modifier_and_the_masks_hold(kde, open_screen, monkeypatch):
    def refusing(dmabuf, real=gl.texture_of_dmabuf):
        tried.append(dmabuf[1::2])
        if dmabuf.modifier == LINEAR or is_broken:
            raise ImportFailed(dmabuf, "the test says so")
        return real(dmabuf)

    def show(number):
        kde.show(number)
        (expected := card.picture(*SIZE, number))[SECRET.slices] = 0
        screen.wait_for(expected, is_masked)

    def is_masked():
        assert not screen.rgb[SECRET.slices].any() and screen.rgb.any()

    tried, is_broken = [], False
    screen = open_screen(FIRST, monitor="Virtual-1", route="dmabuf", mask=str(SECRET))
    monkeypatch.setattr(texture_canvas, "texture_of_dmabuf", refusing)
    show(1)
    assert screen.source.route == "dmabuf" and tried[0][1] == LINEAR != tried[-1][1]
    is_broken = True
    show(2)
    assert screen.source.route == "memory" and "through memory" in screen.warnings.current()[0]


@pytest.mark.own_daemon
def test_a_portal_that_offers_only_dmabufs(kde, open_screen, user, client, monkeypatch):
    open_screen(FIRST, monitor="Virtual-1").close()
    monkeypatch.setattr(pods, "_format", pods._format)
    exec(ONLY_DMABUFS, {})
    with closing(recorder.frames(monitor="Virtual-1", cursor=False)) as frames:
        assert (next(frames).rgb == card.picture(*SIZE)).all()
    screen = open_screen(monitor="Virtual-1", route="dmabuf")
    kde.show(1)
    screen.wait_for(card.picture(*SIZE, 1))
    screen.close()

    patch(user, ONLY_DMABUFS, FORK_SERVER)
    user.start_daemon()
    stage = Stage(kde, user, client)
    assert (
        stage.screenshot("a.png", "--monitor=Virtual-1", "--no-cursor") == card.picture(*SIZE, 1)
    ).all()
    assert stage.start("a.mp4", "--monitor=Virtual-1", "--convert=cpu").convert == "cpu"
    stage.play([2, 3])
    assert stage.stop().numbers == [1, 2, 3]


def test_buffers_and_descriptors_stay_level(kde, open_screen):
    def run(modes):
        for number in range(modes):
            width, height = SIZE if number % 2 else SECOND_SIZE
            kde.configure("Virtual-1", f"mode.{width}x{height}@60")
            screen.follow_until(lambda width=width: screen.feed.frame.size.width == width)
        screen.look_again()
        return held_resources()[:2]  # KWin on llvmpipe frees none of its own until it exits.

    screen = open_screen(FIRST, monitor="Virtual-1", route="dmabuf")
    before = run(2)
    assert run(20) == before and screen.source.route == "dmabuf"
