"""The two protocols by which a client copies an output, or a window."""

import time
from abc import ABC, abstractmethod
from typing import ClassVar

from recorder.media.dmabuf import format_name
from recorder.media.frame import PixelsNeeded
from recorder.media.geometry import Rect, Size, simplified
from recorder.media.transform import UPRIGHT, Transform
from recorder.sources.pictures import OutputPicture
from recorder.sources.wayland import protocol
from recorder.sources.wayland.buffers import Allocator, Constraints, DmabufPair, MemoryBuffer
from recorder.sources.wayland.desktop import Desktop, Output
from recorder.sources.wayland.toplevels import Toplevel
from recorder.sources.wayland.wire import read_array, words

_RETRY_SECONDS = 0.25
_DMABUF_TRIES = 2


class Copier(ABC):
    """Copies one target. It goes from idle to asked to ready, and `take` makes it idle again."""

    PROTOCOL: ClassVar[str]
    MANAGERS: ClassVar[dict[protocol.Interface, int]]  # the globals that it needs, by version

    def __init__(
        self, desktop: Desktop, target: Output | Toplevel, cursor: bool, allocator: Allocator | None
    ) -> None:
        """With an `allocator`, the pictures come in dma-bufs."""
        self.asked = self.ready = False
        self.retry_at = 0.0
        self.shown_at = 0.0  # when the compositor made the last picture
        self.fault: PixelsNeeded | None = None  # why dma-bufs cannot go on
        self._desktop, self._connection = desktop, desktop.connection
        self._target, self._cursor = target, cursor
        self._memory = MemoryBuffer(self._connection, desktop.shared(protocol.WL_SHM, 1))
        self.dmabufs = allocator and DmabufPair(self._connection, allocator, self._copy)
        self._constraints: Constraints | None = None  # once the compositor has listed them all
        self._frame: int | None = None
        self._is_copying = False
        self._damage: list[Rect] = []
        self._whole = True  # Damage is useless unless the caller has the picture before.
        self._transform = UPRIGHT
        self._is_probing = False  # whether this copy tries memory, after a dma-buf's has failed
        self._dmabuf_failures = 0

    @abstractmethod
    def ask(self, at_once: bool) -> None:
        """Asks for the next picture that differs or, `at_once`, for the picture as it is."""

    @abstractmethod
    def _copy_into(self, buffer: int, is_outdated: bool) -> None:
        """Requests the copy. A buffer that `is_outdated` does not hold the last picture."""

    def _copy(self) -> None:
        """Requests the copy that was asked for, as soon as there is a buffer for it."""
        if not (self.asked and self._constraints) or self._is_copying:
            return
        buffer, is_outdated = None, True
        if not self.dmabufs or self._is_probing:
            buffer, is_outdated = self._memory.get(self._constraints)
            self._whole |= is_outdated
        else:
            try:
                buffer = self.dmabufs.get(self._constraints)
            except PixelsNeeded as fault:
                self.fault, self.asked = fault, False
            self._whole |= self.dmabufs.taken is None
        if buffer is not None:
            self._is_copying, self._damage = True, []
            self._copy_into(buffer, is_outdated or self._whole)

    def _end_frame(self) -> None:
        if self._frame is not None:
            self._connection.destroy(self._frame)
        self._frame, self.asked, self._is_copying = None, False, False

    def _succeed(self) -> None:
        self._end_frame()
        if self.dmabufs and self._is_probing:  # The output works, so the dma-buf was at fault.
            self._is_probing, self._whole = False, True
            self._memory.close()
            self._dmabuf_failures += 1
            if self._dmabuf_failures % _DMABUF_TRIES == 0:
                self.dmabufs.drop_modifier()
            self.ask(at_once=True)
        else:
            self.ready, self._dmabuf_failures = True, 0

    def _fail(self) -> None:
        """Plans another try, since a copy fails while its output is switched off."""
        self._is_probing = bool(self.dmabufs and self._is_copying) and not self._is_probing
        self._end_frame()
        self._whole, self.retry_at = True, time.monotonic() + _RETRY_SECONDS
        if self._is_probing:
            self.ask(at_once=True)

    def _note_time(self, high: int, low: int, nanoseconds: int) -> None:
        self.shown_at = (high << 32) + (low & 0xFFFFFFFF) + nanoseconds / 1e9

    def take(self) -> tuple[OutputPicture, list[Rect] | None]:
        """Returns the picture, which is valid until the next `ask`, and its damage if known."""
        picture, damage = (self.dmabufs or self._memory).take(self._transform), None
        if self._damage and not self._whole:
            size = self._transform.size(picture.size)
            damage = [self._transform.rect(rect, size) for rect in simplified(self._damage)]
        self.ready = self._whole = False
        return picture, damage

    def close(self) -> None:
        self._end_frame()
        self._memory.close()
        if self.dmabufs:
            self.dmabufs.close()


class WlrCopier(Copier):
    """Copies an output through the protocol wlr-screencopy."""

    PROTOCOL = "wlr-screencopy"
    MANAGERS: ClassVar = {protocol.WL_SHM: 1, protocol.WLR_MANAGER: 2}
    _target: Output
    _at_once = _is_upside_down = False
    _listed: Constraints

    def ask(self, at_once: bool) -> None:
        # If we give a picture up, its damage is lost with it.
        self._whole |= self.asked or self.ready
        self._end_frame()
        self.asked, self.ready, self._at_once = True, False, at_once
        self._constraints, self._listed = None, Constraints()
        manager, output = self._desktop.shared(protocol.WLR_MANAGER, 3), self._target.object
        self._frame = self._connection.new(protocol.WLR_FRAME, self._on_event)
        self._connection.send(manager, "capture_output", self._frame, self._cursor, output)

    def _copy_into(self, buffer: int, is_outdated: bool) -> None:
        assert self._frame is not None
        self._connection.send(self._frame, "copy" if self._at_once else "copy_with_damage", buffer)

    def _on_event(self, event: str, body: bytes) -> None:
        values = words(body)
        if event == "buffer":
            code, width, height, stride = values
            self._listed.size, self._listed.strides[code] = Size(width, height), stride
        elif event == "linux_dmabuf":
            self._listed.size = Size(*values[1:])
            self._listed.modifiers[format_name(values[0])] = None
        elif event == "flags":
            self._is_upside_down = bool(values[0] & protocol.WLR_FRAME_FLAG_Y_INVERT)
        elif event == "damage":
            self._damage.append(Rect(*values))
        elif event == "ready":
            self._note_time(*values)
            self._transform = self._target.transform
            if self._is_upside_down:
                self._transform, self._whole = self._transform.upside_down(), True
            self._succeed()
        elif event == "failed":
            self._fail()
        # Version 2 lists just one buffer, and does not say that it has finished.
        if event == (
            "buffer_done" if self._desktop.version(protocol.WLR_MANAGER) > 2 else "buffer"
        ):
            self._constraints = self._listed
            self._copy()


class ExtCopier(Copier):
    """Copies an output or a window through the protocol ext-image-copy-capture."""

    PROTOCOL = "ext-image-copy-capture"
    MANAGERS: ClassVar = {protocol.WL_SHM: 1, protocol.EXT_OUTPUTS: 1, protocol.EXT_MANAGER: 1}
    _session: int | None = None
    _listed: Constraints

    def ask(self, at_once: bool) -> None:
        if at_once or self._session is None:  # Only a session's first picture needs no change.
            self._begin_session()
        self.asked, self.ready = True, False
        self._copy()

    def _begin_session(self) -> None:
        self._end_session()
        kind = protocol.EXT_OUTPUTS if isinstance(self._target, Output) else protocol.EXT_TOPLEVELS
        sources, copies = (self._desktop.shared(one, 1) for one in (kind, protocol.EXT_MANAGER))
        connection, source = self._connection, self._connection.new(protocol.EXT_SOURCE)
        connection.send(sources, "create_source", source, self._target.object)
        self._session = connection.new(protocol.EXT_SESSION, self._on_session)
        self._listed = Constraints()
        connection.send(copies, "create_session", self._session, source, self._cursor)
        connection.destroy(source)

    def _end_session(self) -> None:
        self._end_frame()
        if self._session is not None:
            self._connection.destroy(self._session)
        self._session, self._constraints, self._whole = None, None, True

    def _on_session(self, event: str, body: bytes) -> None:
        if event == "buffer_size":
            self._listed.size = Size(*words(body))
        elif event == "shm_format":
            self._listed.strides[words(body)[0]] = None
        elif event == "dmabuf_device":
            (self._listed.device,) = read_array(body, "Q")
        elif event == "dmabuf_format":
            self._listed.modifiers[format_name(words(body)[0])] = read_array(body[4:], "Q")
        elif event == "done":
            self._constraints, self._listed = self._listed, Constraints()
            self._copy()
        elif event == "stopped":
            self._end_session()
            self._fail()

    def _copy_into(self, buffer: int, is_outdated: bool) -> None:
        assert self._session and self._constraints
        connection = self._connection
        self._frame = connection.new(protocol.EXT_FRAME, self._on_frame)
        connection.send(self._session, "create_frame", self._frame)
        connection.send(self._frame, "attach_buffer", buffer)
        if is_outdated:
            connection.send(self._frame, "damage_buffer", *self._constraints.size.rect)
        connection.send(self._frame, "capture")

    def _on_frame(self, event: str, body: bytes) -> None:
        if event == "transform":
            self._transform = Transform(*words(body))
        elif event == "damage":
            self._damage.append(Rect(*words(body)))
        elif event == "presentation_time":
            self._note_time(*words(body))
        elif event == "ready":
            self._succeed()
        elif event == "failed":
            self._fail()
            if not self.asked:
                self._end_session()

    def close(self) -> None:
        self._end_session()
        super().close()
