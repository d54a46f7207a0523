"""The tray icon."""

import pytest

from rig.bus import Service
from rig.waiting import until

DBUSMENU = "com.canonical.dbusmenu"
ODD = "<b>a_b & %{A:x:}"


@pytest.mark.own_daemon
def test_the_tray_icon_steers_the_recording(x11, desktop_bus, owned):
    def menu():
        _, (_, _, items) = panel.call(item, "/Menu", DBUSMENU, "GetLayout", "iias", 0, -1, [])
        return {about["label"][1]: id for _, (id, about, _) in items}

    def click(label):
        id = until(lambda: menu().get(label))
        panel.call(item, "/Menu", DBUSMENU, "Event", "isvu", id, "clicked", ("s", ""), 0)

    x11.user.json("start", "quiet.mp4", "--name=quiet")
    x11.user.run("start", "a.mp4", "--replay=10s", "--name", ODD)
    address = desktop_bus.env["DBUS_SESSION_BUS_ADDRESS"]
    panel = owned(Service(address, "org.kde.StatusNotifierWatcher"))  # It starts late.
    ((_, item),) = until(lambda: panel.calls)
    assert list(menu()) == ["Pause", "Save", "Stop"]
    click("Pause")
    click("Resume")
    click("Save")
    until(lambda: list(x11.user.home.glob("**/replay-*.mp4")))
    click("Stop")
    until(lambda: not panel.has_owner(item))
    assert x11.ended(ODD).reason == "stop" and x11.status().name == "quiet"
