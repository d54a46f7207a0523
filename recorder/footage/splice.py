"""Makes a video track from frames: it copies their packets where it can, and encodes the rest.

A frame depends on all frames since its keyframe. So from a cut to the next keyframe, the pictures
are encoded anew, under the same header. Nothing from before the cut is in the file.
"""

import logging
import math
from collections.abc import Iterable, Iterator
from fractions import Fraction

from recorder.config.formats import CODECS
from recorder.encode import nal
from recorder.encode.base import Encoder, EncoderSettings
from recorder.encode.h264_header import keyframe_id, level_of
from recorder.encode.table import ENCODERS, hardware_candidates, open_software
from recorder.errors import OutputError
from recorder.footage.frames import ROUNDING, LazyFrame
from recorder.footage.painter import Painter
from recorder.media.frame import Damage, FrameInfo, Picture
from recorder.media.packet import Packet, VideoTrack

TIME_BASE = Fraction(1, 90_000)
_GOP_CHANGES, _GOP_FRAMES = 300, 3600
_SHORTEST_CAPTION = 1 / 60  # A caption's change gets no frame that is shorter.
_LONGEST_FRAME = 3600.0  # An MP4's frame lasts at most 2**31 ticks.
log = logging.getLogger(__name__)


def between(
    frames: Iterator[LazyFrame], cuts: Iterable[tuple[float, float]], at: float
) -> Iterator[LazyFrame]:
    """Yields the parts of the frames that lie in `cuts`, joined and moved to begin at `at`."""
    frame, reached = next(frames, None), None
    for start, end in cuts:
        while frame and frame.time < start and frame.end <= start + ROUNDING:
            if not (following := next(frames, None)):
                break
            frame, reached = following, None
        is_first = True
        while frame and (is_first or frame.time < end - ROUNDING):
            is_last = frame.end >= end - ROUNDING
            yield frame._replace(
                time=at if is_first else at + frame.time - start,
                end=at + (end if is_last else frame.end) - start,
                is_repeat=(frame.is_repeat and not is_first) or frame is reached,
                after_cut=is_first,
            )
            reached, is_first = frame, False
            if is_last:
                break
            frame = next(frames, None)
        at += end - start


def _has_header_of(encoder: Encoder, track: VideoTrack) -> bool:
    ours = encoder.track
    parts = nal.units(ours.header) if track.codec in nal.NAL_CODECS else [ours.header]
    return ours.size == track.size and all(part in track.header for part in parts)


def matching_encoder(track: VideoTrack, settings: EncoderSettings) -> Encoder | None:
    """Opens an encoder with the same header as the track, so that their packets can mix."""
    if track.codec not in CODECS:
        return None
    level = level_of(nal.h264_parameter_sets(track.header)) if track.codec == "h264" else None
    settings = settings._replace(transfer=track.transfer, h264_level=level)
    for name in (None, *hardware_candidates(track.codec)):
        for effort in dict.fromkeys((settings.effort, "low", "medium", "high")):
            tried = settings._replace(effort=effort)
            try:
                encoder = (
                    ENCODERS[name].open(name, tried) if name else open_software(track.codec, tried)
                )
            except OutputError:
                break
            if _has_header_of(encoder, track):
                return encoder
            encoder.close()
    log.info("no encoder here writes under that header, so all is encoded anew")
    return None


class Splicer:
    """Turns the frames of a clip or a save into the packets of its video track."""

    def __init__(
        self,
        encoder: Encoder | None,
        painter: Painter,
        copies: VideoTrack | None,
        fps: Fraction | None = None,
    ) -> None:
        """Copies frames that are coded like `copies`. With `fps`, the frames lie on a grid."""
        self._encoder, self._painter, self._copies, self._fps = encoder, painter, copies, fps
        if copies:
            self.track = copies._replace(time_base=TIME_BASE)
        else:
            assert encoder
            self.track = encoder.track
        has_nal_units = self.track.codec in nal.NAL_CODECS
        self._needs_lengths = has_nal_units and not nal.has_start_codes(self.track.header)
        self._constant_rate = bool(encoder and encoder.settings.constant_rate)
        self._is_copying = False
        self._unpainted = True  # whether the painter has yet to see the present picture
        self._gop_frames = self._gop_changes = 0  # that were encoded since the last keyframe
        self._last_tick = -1
        self._last_keyframe_id: int | None = None  # if the last frame was an H.264 keyframe
        self._damage: list[Damage | None] = []  # of the frames that came since the last packet

    def packets(self, frames: Iterable[LazyFrame], duration: float) -> Iterator[Packet]:
        """Yields the packets. Each lasts until the next, so that the file has no holes."""
        held = None
        for frame in frames:
            self._unpainted |= not frame.is_repeat
            can_copy = self._can_copy(frame)
            for packet in [self._copy(frame)] if can_copy else self._encode(frame, duration):
                self._last_keyframe_id = self._keyframe_id(packet)
                if held:
                    yield held._replace(duration=packet.pts - held.pts)
                held = packet
        if held:
            yield held._replace(duration=max(1, self._tick(duration) - held.pts))

    def _can_copy(self, frame: LazyFrame) -> bool:
        copies, track = self._copies, frame.track
        if not (copies and frame.packet) or track.coding != copies.coding:
            return False
        if frame.packet.keyframe:
            return not (self._encoder and self._repeats_id(frame.packet))
        return self._is_copying and not frame.after_cut

    def _keyframe_id(self, packet: Packet) -> int | None:
        is_h264_keyframe = packet.keyframe and self.track.codec == "h264"
        return keyframe_id(packet.data, self.track.header) if is_h264_keyframe else None

    def _repeats_id(self, packet: Packet) -> bool:
        """Returns whether a keyframe has the id of the one right before, which H.264 forbids."""
        last = self._last_keyframe_id
        return last is not None and last == self._keyframe_id(packet)

    def _encoded(self, picture: Picture, keyframe: bool) -> list[Packet]:
        assert self._encoder
        packets = self._encoder.encode(picture, keyframe)
        if self._needs_lengths:
            return [one._replace(data=nal.with_lengths(one.data)) for one in packets]
        return packets

    def _tick(self, time: float) -> int:
        return round(time / self.track.time_base)

    def _next_tick(self, time: float) -> int:
        self._last_tick = max(self._tick(time), self._last_tick + 1)
        return self._last_tick

    def _copy(self, frame: LazyFrame) -> Packet:
        assert frame.packet
        self._is_copying, self._gop_frames, self._unpainted = True, 0, True
        pts = self._next_tick(frame.time)
        return frame.packet._replace(pts=pts, time_base=TIME_BASE, info=frame.info)

    def _times(self, frame: LazyFrame, duration: float) -> Iterator[float]:
        """Yields the times at which a frame is encoded. On a grid, a brief one may have none."""
        fps, is_last = self._fps, frame.end >= duration - ROUNDING
        if not fps:
            time = frame.time
            while time == frame.time or time < frame.end - _SHORTEST_CAPTION:
                yield time
                next_change = min(self._painter.next_change, time + _LONGEST_FRAME)
                time = max(next_change, time + _SHORTEST_CAPTION)
            return
        slot, end = (math.floor(time * fps + 0.5 + ROUNDING) for time in (frame.time, frame.end))
        if is_last and self._unpainted and (self._last_tick < 0 or not self._constant_rate):
            end = max(end, slot + 1)  # The last picture is never left out.
        while slot < end:
            yield float(slot / fps)
            wanted = 0 if self._constant_rate else min(self._painter.next_change, frame.end + 1)
            slot = max(slot + 1, math.ceil(wanted * fps))

    def _encode(self, frame: LazyFrame, duration: float) -> Iterator[Packet]:
        self._damage.append(frame.info.damage if frame.info else None)
        for time in self._times(frame, duration):
            array, damage = self._painter.paint(frame if self._unpainted else None, time + ROUNDING)
            keyframe = not self._gop_frames or self._gop_frames >= _GOP_FRAMES
            keyframe |= self._gop_changes >= _GOP_CHANGES
            picture = Picture(array, self._next_tick(time), damage if self._gop_frames else None)
            packets = self._encoded(picture, keyframe)
            if any(map(self._repeats_id, packets)):  # The next keyframe gets another id.
                packets = self._encoded(picture._replace(tick=self._next_tick(time)), True)
            for packet in packets:
                if packet.keyframe:
                    self._gop_frames = self._gop_changes = 0
                yield packet._replace(info=self._info(frame, time))
            self._gop_frames += 1
            self._gop_changes += self._unpainted
            self._is_copying = self._unpainted = False

    def _info(self, frame: LazyFrame, time: float) -> FrameInfo | None:
        damage, self._damage = self._damage, []
        if not frame.info:
            return None
        info = frame.info.later(0.0 if damage else time - frame.time)
        return info._replace(damage=Damage().plus(rect for one in damage for rect in one or ()))
