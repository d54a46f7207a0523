"""Reads a touch screen through XInput, since RECORD does not see touches."""

import contextlib
import struct
from typing import NamedTuple

import xcffib
import xcffib.xinput as xinput

from recorder.sources.x11.server import Server
from recorder.sources.x11.targets import desktop_of

_BEGIN, _UPDATE, _END = 22, 23, 24  # the types of XInput's raw events
_HEADER = struct.Struct("=8xH2xIIHH")  # the type, time, touch and device, and the mask's length
_MASK_OFFSET = 36  # libxcb puts a number of its own after the first 32 bytes.
_FIXED_POINT = struct.Struct("=iI")


class Touch(NamedTuple):
    """A finger that comes down on the desktop, or leaves it."""

    is_down: bool
    milliseconds: int
    x: int
    y: int


class TouchScreens:
    """Follows the first finger, which is the one that programs get as the pointer's button."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._finger: int | None = None
        self._axes: dict[int, tuple[float, float]] = {}  # the range of each, on that device
        self._shares = [0.0, 0.0]  # of the desktop's width and height
        if server.xinput:
            wanted = 1 << _BEGIN | 1 << _UPDATE | 1 << _END
            mask = xinput.EventMask.synthetic(xinput.Device.AllMaster, 1, [wanted])
            server.xinput.XISelectEvents(server.root, 1, [mask])

    def _axes_of(self, device: int) -> dict[int, tuple[float, float]]:
        """Returns a touch screen's axes. A touchpad gets none, as its touches are not places."""
        with contextlib.suppress(xcffib.Error):
            (found,) = self._server.xinput.XIQueryDevice(device).reply().infos
            if any(
                one.type == xinput.DeviceClassType.Touch and one.mode == xinput.TouchMode.Direct
                for one in found.classes
            ):
                return {
                    one.number: (one.min.integral, one.max.integral)
                    for one in found.classes
                    if one.type == xinput.DeviceClassType.Valuator and one.number < 2
                }
        return {}

    def read(self, event: bytes) -> Touch | None:
        """Takes each raw event. Returns a touch only at its beginning and its end."""
        type, milliseconds, finger, device, words = _HEADER.unpack_from(event)
        if type == _BEGIN and self._finger is None and (axes := self._axes_of(device)):
            self._finger, self._axes = finger, axes
        if finger != self._finger:
            return None
        given = [axis for axis in (0, 1) if words and event[_MASK_OFFSET] >> axis & 1]
        for number, axis in enumerate(given):
            at = _MASK_OFFSET + 4 * words + _FIXED_POINT.size * number
            (whole, fraction), (least, most) = _FIXED_POINT.unpack_from(event, at), self._axes[axis]
            self._shares[axis] = (whole + fraction / 2**32 - least) / (most - least + 1)
        if type == _UPDATE:
            return None
        self._finger = finger if type == _BEGIN else None
        sides = desktop_of(self._server).size
        x, y = (int(share * side) for share, side in zip(self._shares, sides, strict=True))
        return Touch(type == _BEGIN, milliseconds, x, y)
