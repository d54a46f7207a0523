"""Makes a video track of shots: it copies their packets where it can, and encodes the rest.

A frame needs all before it since its keyframe. So from a cut to the next keyframe, the pictures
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
from recorder.footage.frames import ROUNDING, Shot
from recorder.footage.painter import Painter
from recorder.media.frame import Damage, FrameInfo, Picture
from recorder.media.packet import Packet, VideoTrack

TIME_BASE = Fraction(1, 90_000)
_GOP_CHANGES, _GOP_FRAMES = 300, 3600
_SHORTEST_CAPTION = 1 / 60  # A caption's change gets no frame that is shorter.
_LONGEST_FRAME = 3600.0  # An MP4's frame lasts at most 2**31 ticks.
log = logging.getLogger(__name__)


def between(
    shots: Iterator[Shot], cuts: Iterable[tuple[float, float]], at: float
) -> Iterator[Shot]:
    """The parts of the shots that lie in the cuts, joined and moved to begin `at` that time."""
    shot, reached = next(shots, None), None
    for start, end in cuts:
        while shot and shot.time < start and shot.end <= start + ROUNDING:
            if not (following := next(shots, None)):
                break
            shot, reached = following, None
        is_first = True
        while shot and (is_first or shot.time < end - ROUNDING):
            is_last = shot.end >= end - ROUNDING
            yield shot._replace(
                time=at if is_first else at + shot.time - start,
                end=at + (end if is_last else shot.end) - start,
                is_repeat=(shot.is_repeat and not is_first) or shot is reached,
                after_cut=is_first,
            )
            reached, is_first = shot, False
            if is_last:
                break
            shot = next(shots, None)
        at += end - start


def _has_header_of(encoder: Encoder, track: VideoTrack) -> bool:
    ours = encoder.track
    parts = nal.units(ours.header) if track.codec in nal.NAL_CODECS else [ours.header]
    return ours.size == track.size and all(part in track.header for part in parts)


def matching_encoder(track: VideoTrack, settings: EncoderSettings) -> Encoder | None:
    """One whose packets can stand among those of that track."""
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
    def __init__(
        self,
        encoder: Encoder | None,
        painter: Painter,
        copies: VideoTrack | None,
        fps: Fraction | None = None,
    ) -> None:
        """It `copies` the shots of that track. With `fps`, the frames lie on a grid."""
        self._encoder, self._painter, self._copies, self._fps = encoder, painter, copies, fps
        if copies:
            self.track = copies._replace(time_base=TIME_BASE)
        else:
            assert encoder
            self.track = encoder.track
        self._needs_lengths = self.track.codec in nal.NAL_CODECS and not nal.has_start_codes(
            self.track.header
        )
        self._constant_rate = bool(encoder and encoder.settings.constant_rate)
        self._is_copying = False
        self._unpainted = True  # whether the painter has yet to see the present picture
        self._frames = self._changes = 0  # that were encoded since the last keyframe
        self._last_tick = -1
        self._last_keyframe_id: int | None = None  # if the last frame was an H.264 keyframe
        self._damage: list[Damage | None] = []  # of the shots since the last frame

    def packets(self, shots: Iterable[Shot], duration: float) -> Iterator[Packet]:
        """Each lasts until the next, so the file has no holes."""
        held = None
        for shot in shots:
            self._unpainted |= not shot.is_repeat
            for packet in (
                self._copy(shot) if self._can_copy(shot) else self._encode(shot, duration)
            ):
                self._last_keyframe_id = self._keyframe_id(packet)
                if held:
                    yield held._replace(duration=packet.pts - held.pts)
                held = packet
        if held:
            yield held._replace(duration=max(1, self._tick(duration) - held.pts))

    def _can_copy(self, shot: Shot) -> bool:
        copies, track = self._copies, shot.track
        if not (copies and shot.packet) or track[:3] != copies[:3]:
            return False
        if shot.packet.keyframe:
            return not (self._encoder and self._repeats_id(shot.packet))
        return self._is_copying and not shot.after_cut

    def _keyframe_id(self, packet: Packet) -> int | None:
        is_h264_keyframe = packet.keyframe and self.track.codec == "h264"
        return keyframe_id(packet.data, self.track.header) if is_h264_keyframe else None

    def _repeats_id(self, packet: Packet) -> bool:
        """H.264 tells two keyframes in a row apart only by their ids."""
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

    def _copy(self, shot: Shot) -> Iterator[Packet]:
        assert shot.packet
        self._is_copying, self._frames, self._unpainted = True, 0, True
        yield shot.packet._replace(
            pts=self._next_tick(shot.time), time_base=TIME_BASE, info=shot.info
        )

    def _times(self, shot: Shot, duration: float) -> Iterator[float]:
        """When that shot needs a frame. On a grid, a brief one may need none."""
        fps, is_last = self._fps, shot.end >= duration - ROUNDING
        if not fps:
            time = shot.time
            while time == shot.time or time < shot.end - _SHORTEST_CAPTION:
                yield time
                time = max(
                    min(self._painter.next_change, time + _LONGEST_FRAME), time + _SHORTEST_CAPTION
                )
            return
        slot, end = (math.floor(time * fps + 0.5 + ROUNDING) for time in (shot.time, shot.end))
        if is_last and self._unpainted and (self._last_tick < 0 or not self._constant_rate):
            end = max(end, slot + 1)  # The last picture is never left out.
        while slot < end:
            yield float(slot / fps)
            wanted = 0 if self._constant_rate else min(self._painter.next_change, shot.end + 1)
            slot = max(slot + 1, math.ceil(wanted * fps))

    def _encode(self, shot: Shot, duration: float) -> Iterator[Packet]:
        self._damage.append(shot.info.damage if shot.info else None)
        for time in self._times(shot, duration):
            array, damage = self._painter.paint(shot if self._unpainted else None, time + ROUNDING)
            keyframe = not self._frames or self._frames >= _GOP_FRAMES
            keyframe |= self._changes >= _GOP_CHANGES
            picture = Picture(array, self._next_tick(time), damage if self._frames else None)
            packets = self._encoded(picture, keyframe)
            if any(map(self._repeats_id, packets)):  # The encoder's next keyframe has another.
                packets = self._encoded(picture._replace(tick=self._next_tick(time)), True)
            for packet in packets:
                if packet.keyframe:
                    self._frames = self._changes = 0
                yield packet._replace(info=self._info(shot, time))
            self._frames += 1
            self._changes += self._unpainted
            self._is_copying = self._unpainted = False

    def _info(self, shot: Shot, time: float) -> FrameInfo | None:
        damage, self._damage = self._damage, []
        if not (info := shot.info):
            return None
        later = time - shot.time if not damage else 0.0
        return info._replace(
            wall=info.wall + later,
            monotonic=info.monotonic and info.monotonic + later,
            damage=Damage().plus(rect for one in damage for rect in one or ()),
        )
