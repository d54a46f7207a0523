"""The fixtures that the tests in this folder share."""

import pytest

from rig.servers import Servers


@pytest.fixture
def desktop_bus(user, owned, monkeypatch):
    """The user is at a desktop, and is no test."""
    servers = owned(Servers())
    servers.start_bus()
    for name in ("CI", "PYTEST_CURRENT_TEST"):
        user.env.pop(name, None)
    user.env["DBUS_SESSION_BUS_ADDRESS"] = servers.env["DBUS_SESSION_BUS_ADDRESS"]
    return servers
