"""`wait --text` and `wait_text`, on a real X server."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import recorder
from rig.footage import text


def test_it_gives_the_place_and_reads_only_what_is_new(screen, user, model_calls):
    screen.draw(text("Pay now", (200, 30)), 300, 300)
    x, y = recorder.wait_text("pay now", 20).center
    assert 330 < x < 345 and 308 < y < 318
    with pytest.raises(recorder.DeadlineError, match="did not come onto the screen"):
        recorder.wait_text("Order placed", 0.01)
    model_calls.clear()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(screen.draw, text("Order placed", (200, 30)), 300, 260)
        assert recorder.wait_text("Order placed", 20).text == "Order placed"
    assert model_calls == ["Order placed"]
    left, top, width, height = map(int, user.run("wait", "--text=pay now").stdout.split())
    assert (left + width // 2, top + height // 2) == (x, y)


def test_gone_and_masks(screen, user):
    screen.draw(text("Loading", (200, 30)), 300, 300)
    assert "did not leave" in user.error("wait", "--text=loading", "--gone", "--timeout=0.2s")
    assert recorder.wait_text("loading", 20, gone=True, mask="200x30+300+300") is None
    waiting = user.spawn("wait", "--text=loading", "--gone")
    screen.draw(text("", (200, 30)), 300, 300)
    assert waiting.wait(30) == 0
