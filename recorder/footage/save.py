"""Writes the end of a replay buffer to a file."""

import itertools
import pickle
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress

from recorder.config.spec import SaveSpec
from recorder.encode.base import EncoderSettings
from recorder.encode.table import input_format, open_software
from recorder.errors import StateError
from recorder.footage.audio import renumbered
from recorder.footage.frames import ROUNDING, LazyFrame, lazy_frames
from recorder.footage.painter import Painter
from recorder.footage.render import write_items
from recorder.footage.splice import TIME_BASE, Splicer, between, matching_encoder
from recorder.media.frame import Damage
from recorder.media.input import at_level
from recorder.media.levels import check_drawn
from recorder.media.packet import Annotation, Item, Packet, Tracks, VideoTrack, is_frame
from recorder.media.ring import PacketRing, Trimmed
from recorder.results import Saved

_AUDIO_LEAD = 0.1


def _last(ring: PacketRing, spec: SaveSpec, until: float | None) -> tuple[list[Item], float, float]:
    """Returns the items from a keyframe up to `until`, and the start and end to be saved."""
    entries = ring.entries()
    frames = [entry for entry in entries if entry.track == 0]
    keyframes = [frame.time for frame in frames if frame.keyframe]
    if not keyframes:
        raise StateError("the replay buffer holds nothing yet")
    until = frames[-1].time if until is None else max(until, keyframes[0])
    end = max(frame.end for frame in frames if frame.time <= until + ROUNDING)
    start = max(keyframes[0], end - spec.last)
    keyframe = max(time for time in keyframes if time <= start)
    items = [
        pickle.loads(ring.data(entry))
        for entry in entries
        if keyframe - (_AUDIO_LEAD if entry.track > 0 else 0) <= entry.time
        and (entry.track != 0 or entry.time < end - ROUNDING)
    ]
    return items, start if spec.is_exact else keyframe, end


def _splicer(
    spec: SaveSpec, track: VideoTrack, frames: list[Packet], start: float, parts: ExitStack
) -> Splicer:
    painter = Painter(track.size, input_format(track.codec))
    has_one_header = len({frame.header for frame in frames}) == 1
    # Two keyframes in a row may be of two processes, and so have the same id.
    may_clash = any(one.keyframe and other.keyframe for one, other in itertools.pairwise(frames))
    if has_one_header and start <= frames[0].time and not may_clash:
        return Splicer(None, painter, track)
    settings = EncoderSettings(
        track.size, track.fps, TIME_BASE, spec.video.quality, spec.video.effort
    )
    matching = matching_encoder(track, settings) if has_one_header else None
    encoder = parts.enter_context(closing(matching or open_software(track.codec, settings)))
    return Splicer(encoder, painter, track if matching else None)


def _from_the_cut(frames: Iterator[LazyFrame], start: float) -> Iterator[LazyFrame]:
    """Dates the first frame to the cut, since it has been on screen from before that."""
    first = next(frames)
    if (info := first.info) and first.packet:
        info = info.later(max(0.0, start - first.packet.time))
        first = first._replace(info=info._replace(damage=Damage([info.size.rect])))
    yield first
    yield from frames


def save_replay(memory: int, spec: SaveSpec, until: float | None) -> Saved:
    """Saves from the ring in `memory`, whether its recording goes on or has ended."""
    with closing(PacketRing(memory)) as ring:
        found = None
        while found is None:
            with suppress(Trimmed):
                found = _last(ring, spec, until)
        tracks: Tracks = pickle.loads(ring.header)
    check_drawn(tracks.drawn_input, spec.allowed_input, "the replay")
    items, start, end = found
    frames = [item for item in items if is_frame(item)]
    annotations = [
        item._replace(time=max(0.0, item.time - start))
        for item in items
        if isinstance(item, Annotation) and start - ROUNDING <= item.time < end
    ]
    annotations.sort(key=lambda one: one.time)
    packets = [item for item in items if isinstance(item, Packet)]
    audio = [
        renumbered([(p.time, p.data) for p in packets if p.track == n], track, n, start, end)
        for n, track in enumerate(tracks.audio, 1)
    ]
    with ExitStack() as parts:
        header = frames[0].header or tracks.video.header
        track = tracks.video._replace(header=header, header_may_change=False)
        splicer = _splicer(spec, track, frames, start, parts)
        wanted = between(lazy_frames(frames, track, end), [(start, end)], 0.0)
        video = splicer.packets(_from_the_cut(wanted, start), end - start)
        allowed = at_level(annotations, spec.allowed_input)
        tracks = tracks._replace(video=splicer.track)
        made = write_items(spec.file, tracks, [video, allowed, *audio])
    with closing(made.file):
        return Saved(made.file.publish(), round(made.duration, 3), made.frames, made.file.bytes)
