"""The fixtures that the tests in this folder share."""

import pytest

from rig.servers import Servers
from rig.waiting import until
from rig.x11 import Painter


@pytest.fixture(params=["openbox", "bare"])
def open_window(request, screen, owned):
    if request.param == "openbox":
        with screen.painter.at_once():
            screen.painter.core.UnmapWindow(screen.painter.window)
        servers = owned(Servers())
        servers.start(
            "openbox", "--startup", "touch up", ready=(servers.folder / "up").exists, **screen.env
        )

    def open_window(title="Étude — card", number=0, rect=(20, 30, 400, 240)):
        window = owned(Painter(screen.name, rect, True, title, border=3))
        until(window.is_shown)
        window.draw_card(number)
        return window

    return open_window
