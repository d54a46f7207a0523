"""Asks the desktop to share the screen, over D-Bus, and checks what the user chose."""

import contextlib
import fcntl
import hashlib
import logging
import math
import os
import secrets
import time
from collections.abc import Iterator, Sequence
from enum import IntFlag
from typing import IO, Any, NamedTuple

from jeepney import DBusAddress, HeaderFields, MatchRule, MessageType, message_bus, new_method_call
from jeepney.io.blocking import open_dbus_connection

from recorder.config import layers, paths
from recorder.config.spec import SourceSpec
from recorder.errors import CaptureError
from recorder.media.geometry import Rect, Size, bounds
from recorder.results import Reason
from recorder.sources.base import (
    CancelToken,
    SourceEnded,
    check_region,
    pick_monitor,
    window_place_unknown,
)
from recorder.sources.mosaic import Tile
from recorder.sources.wayland.desktop import Desktop
from recorder.sources.wayland.source import can_copy
from recorder.system.liveness import PORTAL_DEADLINE

_ROUNDING = 2  # pixels


class SharedStream(NamedTuple):
    """The portal's description of one PipeWire stream that the user has shared."""

    node: int
    position: tuple[int, int] | None
    size: Size | None  # logical, or in pixels


def _possible_places(shared: SharedStream, tiles: Sequence[Tile], trust_origin: bool) -> list[Rect]:
    """Returns where on the desktop the stream may be.

    Some portals give no position, and those of wlroots and Hyprland put every monitor at the
    origin.
    """
    position = None if shared.position == (0, 0) and not trust_origin else shared.position
    if not tiles:
        return [Rect(*position, *shared.size)] if position and shared.size else []
    if shared.size == (whole := bounds(tile.logical for tile in tiles)).size:
        return [whole]
    found = [
        tile.logical
        for tile in tiles
        if position in (None, tile.logical[:2])
        and shared.size in (None, tile.size, tile.logical.size)
    ]
    return found or ([Rect(*position, *shared.size)] if position and shared.size else [])


class WrongChoice(CaptureError):
    """The user has shared something other than what was asked for, and must be asked again."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what}; start again, and choose in the dialog")


class Choice:
    """What the dialog is asked for, and the check of its answer."""

    def __init__(
        self, desktop: Desktop | None, spec: SourceSpec, is_resuming: bool = False
    ) -> None:
        """Checks the monitor and the region, so that the user is not asked in vain."""
        self._desktop, self._spec = desktop, spec
        self._monitor = None
        if spec.window and spec.masks:
            raise window_place_unknown("the portal")
        if desktop and spec.monitor:
            self._monitor = pick_monitor(desktop.monitors(), spec.monitor)
        if desktop and spec.region:
            check_region(spec.region, bounds(monitor.rect for monitor in desktop.monitors()))
        self.window = bool(spec.window)
        self.several = not (spec.window or spec.monitor or spec.select)
        self.is_remembered = is_resuming or not spec.select
        self.also_windows = spec.select and not spec.masks
        # With several monitors, mutter's news of the pointer alone makes it drop real frames.
        self.pointer_apart = bool(desktop and len(desktop.tiles()) == 1)
        self.name = "selection" if spec.select else "desktop"
        if self.window:
            self.name = f"window {spec.window}"
        if spec.monitor:
            self.name = f"monitor {self._monitor.name if self._monitor else spec.monitor}"

    def places(self, shared: list[SharedStream]) -> list[Rect | None]:
        """Returns where each shared stream is on the desktop, if that is known."""
        desktop, region = self._desktop, self._spec.region
        if not shared:
            raise WrongChoice("nothing was shared")
        if self.window:
            return [None] * len(shared)
        tiles = list(desktop.tiles().values()) if desktop else []
        trust_origin = not (desktop and can_copy(desktop))
        possible = [_possible_places(one, tiles, trust_origin) for one in shared]
        places = [one[0] if len(one) == 1 else None for one in possible]
        if self._monitor and possible[0] and self._monitor.rect not in possible[0]:
            raise WrongChoice(f"another monitor than {self._monitor.name} was shared")
        if None in places and (region or self._spec.masks):
            raise CaptureError(
                "--region and --mask cannot be used, because the portal does not say where the "
                "monitor is"
            )
        if region and not bounds(filter(None, places)).contains(region):
            raise WrongChoice(f"region {region} is not on the monitors that were shared")
        return places

    def is_only_a_region(self, shared: list[SharedStream]) -> bool:
        """Returns whether the user has shared a part of the desktop in place of its monitors.

        KDE's dialog offers that, and reports it as a monitor. Only its size tells it apart.
        """
        tiles = list(self._desktop.tiles().values()) if self._desktop else []
        if self.window or self._spec.select or not tiles:
            return False
        known = [size for tile in tiles for size in (tile.size, tile.logical.size)]
        known.append(bounds(tile.logical for tile in tiles).size)
        # A portal may give a turned monitor's size from before the turn.
        return any(
            all(math.dist(sorted(one.size), sorted(size)) > _ROUNDING for size in known)
            for one in shared
            if one.size
        )


_NAME, _PATH = "org.freedesktop.portal.Desktop", "/org/freedesktop/portal/desktop"
_SCREEN_CAST = DBusAddress(_PATH, _NAME, "org.freedesktop.portal.ScreenCast")
_MONITOR, _WINDOW = 1, 2
_CANCELLED_BY_USER = 1  # a request's response
_UNTIL_REVOKED = 2
_DIALOG_AFTER_SECONDS = 0.3
_SCREEN_SHIELDS = ("org.gnome.Shell.ScreenShield", "org.gnome.ScreenSaver")
_LOCK_CHECK_SECONDS = 0.5
INSTALL = "install xdg-desktop-portal and its back end for your desktop (-gnome, -kde or -wlr)"

log = logging.getLogger(__name__)


class _CursorMode(IntFlag):
    HIDDEN = 1
    EMBEDDED = 2
    METADATA = 4


def share_ended() -> SourceEnded:
    return SourceEnded(Reason.SHARE_ENDED, "the desktop has ended the screen sharing", fault=False)


def _connect() -> Any:
    try:
        return open_dbus_connection(layers.bus_address(), enable_fds=True)
    except (OSError, ValueError, RuntimeError) as error:
        raise CaptureError(
            "this can be recorded only through the ScreenCast portal, and there is no session bus "
            f"to reach it on ({error}): set DBUS_SESSION_BUS_ADDRESS"
        ) from None


class Portal:
    """A D-Bus connection to the ScreenCast portal, with at most one session."""

    def __init__(self, cancel: CancelToken) -> None:
        self._cancel = cancel
        self._bus = _connect()
        self._signals: list[Any] = []
        self._session: str | None = None
        self._is_closed = False
        try:
            properties = _SCREEN_CAST.with_interface("org.freedesktop.DBus.Properties")
            (found,) = self._call(properties, "GetAll", "s", _SCREEN_CAST.interface)
            self._offers = {name: value for name, (_, value) in found.items()}
            owner = MatchRule(type="signal", sender=message_bus.bus_name, member="NameOwnerChanged")
            owner.add_arg_condition(0, _NAME)
            for rule in (MatchRule(type="signal", sender=_NAME, path_namespace=_PATH), owner):
                self._ask(message_bus.AddMatch(rule))
        except CaptureError as error:
            self._bus.close()
            if isinstance(error, SourceEnded):
                raise
            raise CaptureError(f"there is no ScreenCast portal ({error}): {INSTALL}") from None

    def fileno(self) -> int:
        return int(self._bus.sock.fileno())

    def _receive(self) -> Any:
        """Returns the next message, or None if nothing has come."""
        try:
            message = self._bus.receive(timeout=0)
        except TimeoutError:
            return None
        except OSError:
            raise SourceEnded(Reason.DISPLAY_LOST, "the session bus went away") from None
        member = message.header.fields.get(HeaderFields.member)
        if member == "NameOwnerChanged" and message.body[1]:
            raise SourceEnded(Reason.DISPLAY_LOST, "the portal went away")
        if member == "Closed" and message.header.fields[HeaderFields.path] == self._session:
            self._is_closed = True
            raise share_ended()
        return message

    def check(self) -> None:
        """Raises SourceEnded once the sharing is over."""
        if self._is_closed:
            raise share_ended()
        while self._receive():
            pass

    def _ask(self, request: Any) -> Any:
        self._bus.send(request, serial := next(self._bus.outgoing_serial))
        give_up = time.monotonic() + PORTAL_DEADLINE
        while time.monotonic() < give_up:
            if not (message := self._receive()):
                self._cancel.wait(1.0, [self.fileno()])
            elif message.header.fields.get(HeaderFields.reply_serial) != serial:
                self._signals.append(message)
            elif message.header.message_type == MessageType.error:
                raise CaptureError(str(*message.body[:1]) or "the portal refuses")
            else:
                return message.body
        raise CaptureError("the portal does not answer")

    def _call(self, address: Any, method: str, signature: str, *arguments: object) -> Any:
        return self._ask(new_method_call(address, method, signature, arguments))

    def _request(self, method: str, signature: str, *arguments: object, **options: Any) -> Any:
        """Makes a call whose answer comes as a signal, perhaps after a dialog."""
        options["handle_token"] = "s", f"recorder{secrets.token_hex(8)}"
        (request,) = self._call(_SCREEN_CAST, method, f"{signature}a{{sv}}", *arguments, options)
        while True:
            message = self._signals.pop(0) if self._signals else self._receive()
            if message and message.header.fields.get(HeaderFields.path) == request:
                break
            if not message and not self._cancel.wait(_DIALOG_AFTER_SECONDS, [self.fileno()]):
                self._cancel.announce("your consent in the desktop's screen sharing dialog")
        response, results = message.body
        if response == _CANCELLED_BY_USER:
            raise SourceEnded(Reason.REFUSED, "screen sharing was refused in the desktop's dialog")
        if response:
            raise CaptureError(
                f"the desktop's portal could not share the screen ({method} failed); "
                "`journalctl --user -u 'xdg-desktop-portal*'` may say why"
            )
        return {name: value for name, (_, value) in results.items()}

    def is_locked(self) -> bool | None:
        """Returns whether the screen is locked, or None if a lock does not end shares here."""
        for name in _SCREEN_SHIELDS:
            if self._ask(message_bus.NameHasOwner(name))[0]:
                shield = DBusAddress("/org/gnome/ScreenSaver", name, "org.gnome.ScreenSaver")
                return bool(self._call(shield, "GetActive", "")[0])
        return None

    def wait_until_unlocked(self) -> None:
        while self.is_locked():
            self._cancel.announce("the screen to be unlocked")
            self._cancel.wait(_LOCK_CHECK_SECONDS)

    @contextlib.contextmanager
    def _token_file(self, choice: str) -> Iterator[IO[str]]:
        """Opens and locks the token's file. A token works once, so others need our new one."""
        folder = paths.state_home() / "recorder"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        digest = hashlib.sha256(os.fsencode(choice)).hexdigest()
        path = folder / f"portal-{digest[:16]}"
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
            while True:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                self._cancel.announce("another recording's screen sharing dialog")
                self._cancel.wait(0.05)
            yield file

    def require(self, window: bool) -> None:
        if not self._offers.get("AvailableSourceTypes", 0) & (_WINDOW if window else _MONITOR):
            raise CaptureError(
                "this desktop's portal cannot share one window: use --region, or --display "
                "with Xwayland's display for an X11 program"
                if window
                else f"the portal cannot share a monitor here: {INSTALL}"
            )

    def share(self, choice: Choice, cursor: bool) -> dict[int, Rect | None]:
        """Asks the user to share, and remembers the answer under the choice's name.

        Returns the PipeWire node of each stream, with its place on the desktop if that is known.
        """
        kind = _WINDOW if choice.window else _MONITOR
        if choice.also_windows:
            kind |= self._offers.get("AvailableSourceTypes", 0) & _WINDOW
        modes = self._offers.get("AvailableCursorModes", 0)
        self.require(choice.window)
        token = "s", f"recorder{secrets.token_hex(8)}"
        created = self._request("CreateSession", "", session_handle_token=token)
        self._session = created["session_handle"]
        wishes: dict[str, Any] = {"types": ("u", kind), "multiple": ("b", choice.several)}
        preferred = [_CursorMode.EMBEDDED, _CursorMode.METADATA] if cursor else [_CursorMode.HIDDEN]
        if choice.pointer_apart:
            preferred.reverse()
        if usable := [mode for mode in preferred if modes & mode]:
            log.info("portal: cursor mode %s, the best of %#x", usable[0].name, modes)
            wishes["cursor_mode"] = "u", int(usable[0])
        elif cursor:
            log.warning("the portal offers no way to show the pointer")
        with self._token_file(choice.name) as file:
            wishes["persist_mode"] = "u", _UNTIL_REVOKED
            if (remembered := file.read().strip()) and choice.is_remembered:
                wishes["restore_token"] = "s", remembered
            file.truncate(file.seek(0))  # It is used up now, and may be what makes this fail.
            self._request("SelectSources", "o", self._session, **wishes)
            results = self._request("Start", "os", self._session, "")
            shared = [
                SharedStream(
                    node,
                    about["position"][1] if "position" in about else None,
                    Size(*about["size"][1]) if "size" in about else None,
                )
                for node, about in results.get("streams", ())
            ]
            places = choice.places(shared)  # An answer that this refuses is not remembered.
            if not choice.is_only_a_region(shared):
                file.write(results.get("restore_token", ""))
            elif "restore_token" in wishes:
                raise WrongChoice("only a region was shared, as it was last time")
        return {one.node: place for one, place in zip(shared, places, strict=True)}

    def open_pipewire(self) -> int:
        (descriptor,) = self._call(_SCREEN_CAST, "OpenPipeWireRemote", "oa{sv}", self._session, {})
        return int(descriptor.to_raw_fd())

    def close(self) -> None:
        """Leaves the bus, which makes the portal close the session and any dialog."""
        self._bus.close()
