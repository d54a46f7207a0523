"""Writes spans of video as one new file."""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

from recorder.config.destinations import extension_of
from recorder.config.formats import ALL_FORMATS
from recorder.config.outputs import FileSpec, GifSpec
from recorder.config.spec import ClipSpec
from recorder.encode.audio import AudioEncoder
from recorder.encode.base import EncoderSettings
from recorder.encode.table import input_format, open_software
from recorder.filters.overlay import Overlay
from recorder.footage import audio
from recorder.footage.activity import frames_with_info
from recorder.footage.annotations import annotations
from recorder.footage.frames import LazyFrame, quantiser
from recorder.footage.painter import Painter
from recorder.footage.selection import Span, runs
from recorder.footage.splice import TIME_BASE, Splicer, between, matching_encoder
from recorder.footage.video import Video
from recorder.media.frame import Damage, FrameInfo
from recorder.media.geometry import Rect, Size, clipped, sized, without
from recorder.media.levels import InputLevel
from recorder.media.packet import (
    INPUT_TYPES,
    SRGB,
    Annotation,
    AudioTrack,
    Item,
    Packet,
    Tracks,
    is_frame,
)
from recorder.outputs.whole import WholeFile

if TYPE_CHECKING:
    from recorder.footage.redaction import Redaction


class Budget(NamedTuple):
    """How to make a clip smaller than it would be."""

    quantiser: int | None  # None leaves the picture as it would be.
    scale: float = 1.0
    fps: Fraction | None = None
    audio_bit_rate: int | None = None


class Rendered(NamedTuple):
    """A clip or a save that is written in full, but does not have its name yet."""

    file: WholeFile
    frames: int
    duration: float
    size: Size


def write_items(
    spec: FileSpec | GifSpec,
    tracks: Tracks,
    streams: Iterable[Iterable[Item]],
    reached: Callable[[float], None] = lambda _: None,
) -> Rendered:
    """Merges streams, each in order of time, into a new file. The first is the video."""
    frames, *others = map(iter, streams)
    with ExitStack() as undo:
        file = undo.enter_context(closing(WholeFile(spec, tracks)))
        count, end = 0, 0.0
        # The first frame comes first, since the file's header tells when it was on screen.
        first = itertools.islice(frames, 1)
        for item in itertools.chain(first, heapq.merge(frames, *others, key=lambda one: one.time)):
            file.write(item)
            if is_frame(item):
                count, end = count + bool(item.data), item.end
                reached(end)
        file.finish()
        undo.pop_all()
    return Rendered(file, count, end, tracks.video.size)


def captions_for(events: Iterable[Annotation], size: Size) -> Overlay:
    from recorder.filters.captions import CaptionOverlay  # Only captions need Pillow.

    captions = CaptionOverlay(size)
    for event in events:
        captions.add(event.time, event)
    return captions


def _masked(info: FrameInfo, masks: tuple[Rect, ...]) -> FrameInfo:
    is_hidden = info.pointer and any(mask.has_point(*info.pointer) for mask in masks)
    damage = Damage(piece for rect in info.damage for piece in without(rect, masks))
    pointer = None if is_hidden else info.pointer
    has_moved = info.has_pointer_moved and not is_hidden
    return info._replace(damage=damage, pointer=pointer, has_pointer_moved=has_moved)


def _cropped(info: FrameInfo, region: Rect) -> FrameInfo:
    damage = Damage(rect.relative_to(region) for rect in clipped(info.damage, region))
    info = info._replace(size=region.size, source_size=region.size, damage=damage)
    if not info.pointer:
        return info
    if not region.has_point(*info.pointer):
        return info._replace(pointer=None, has_pointer_moved=False)
    return info._replace(pointer=Rect(*info.pointer, 1, 1).relative_to(region)[:2])


class Renderer:
    """Renders spans as one clip. It can do so again and again, with different budgets."""

    def __init__(
        self, spec: ClipSpec, spans: list[Span], redaction: "Redaction | None" = None
    ) -> None:
        self._redaction = redaction
        self._spec, self._spans, self._format = spec, spans, ALL_FORMATS[spec.format]
        self.duration = sum(span.end - span.start for span in spans) / spec.speed
        seconds: Counter[tuple[object, ...]] = Counter()
        for video, start, end in spans:
            seconds[video.track.coding] += end - start  # type: ignore[assignment]
        # The kind of video that fills most of the clip sets its size, and is the one to copy.
        commonest = seconds.most_common(1)[0][0]
        self._main = next(span.video for span in spans if span.video.track.coding == commonest)
        source = self._main.track
        usual = source.codec if source.codec in self._format.codecs else self._format.codecs[0]
        self.codec = spec.codec or usual
        self.quantiser = spec.quality or quantiser(source)
        self._has_index = bool(spec.index)
        if spec.index is None:
            is_dated = all(span.video.clock for span in spans)
            self._has_index = is_dated and any(span.video.frame_index for span in spans)
        has_audio = spec.audio and self._format.audio_encoder
        most = max((span.video.audio for span in spans), key=len)
        numbers = range(len(most) if has_audio else 0)
        # For each of the clip's audio tracks, the source's tracks that it is a mix of.
        self.audio_mixes = [[number] for number in numbers]
        # Another program's tracks are most likely languages, of which one is to be heard.
        is_mixed = (
            self._main.tags.is_ours if spec.separate_tracks is None else not spec.separate_tracks
        )
        if numbers and is_mixed:
            self.audio_mixes = [list(numbers)]
        self._audio_titles = [track.title or "" for track in most]
        self._is_mono = spec.mono or all(one.is_mono for span in spans for one in span.video.audio)

    @property
    def would_only_encode_again(self) -> bool:
        """Whether the clip is all of one video, unchanged, whose packets cannot be copied."""
        spec, ((video, start, end), *others) = self._spec, self._spans
        changes = [
            spec.changes_pictures,
            spec.captions,
            spec.size,
            spec.fps,
            spec.constant_rate,
            spec.quality,
            spec.mono,
            spec.speed != 1,
        ]
        is_whole = not others and start <= 0 and end >= video.duration
        is_whole &= not (video.is_cut_short or video.hides_frames)
        is_same = extension_of(video.path) == spec.format and self.codec == video.track.codec
        is_same &= len(self.audio_mixes) == len(video.audio) and not self._has_index
        return is_whole and is_same and not any(changes) and not video.can_be_copied

    def render(
        self,
        budget: Budget | None = None,
        max_size: int | None = None,
        progress: Callable[[float], None] = lambda _: None,
    ) -> Rendered:
        """Writes the clip. Raises SizeLimitReached if it is larger than `max_size`."""
        spec = self._spec
        size = sized(spec.size, spec.region.size if spec.region else self._main.track.size)
        if budget:
            size = Size(*(max(2, round(side * budget.scale)) for side in size))
        size = size.even if input_format(self.codec) == "nv12" else size
        events = annotations(self._spans, size, spec, self._redaction)
        captions = captions_for(events, size) if spec.captions else None
        painter = Painter(size, input_format(self.codec), spec, captions)
        drawn_input = self._drawn_input(events)
        file = (
            GifSpec(spec.destination, self._has_index, max_size)
            if spec.format == "gif"
            else FileSpec(spec.destination, spec.format, self._has_index, max_size)
        )
        with ExitStack() as parts:
            splicer = self._splicer(size, painter, budget, parts)
            audio = [self._audio(number, budget) for number in range(len(self.audio_mixes))]
            tracks = Tracks(
                splicer.track, tuple(track for track, _ in audio), drawn_input, spec.speed == 1
            )
            video = splicer.packets(self._frames(), self.duration)
            streams: list[Iterable[Item]] = [video, events, *(packets for _, packets in audio)]
            return write_items(file, tracks, streams, lambda time: progress(time / self.duration))

    def _drawn_input(self, events: list[Annotation]) -> InputLevel | None:
        levels = [span.video.tags.drawn_input for span in self._spans]
        if self._spec.captions and any(event.type in INPUT_TYPES for event in events):
            levels.append(self._spec.input)
        return max(filter(None, levels), key=list(InputLevel).index, default=None)

    def _splicer(
        self, size: Size, painter: Painter, budget: Budget | None, parts: ExitStack
    ) -> Splicer:
        spec, source = self._spec, self._main.track
        budget = budget if budget and budget.quantiser else None
        limits = (spec.fps, self._format.max_fps, budget.fps if budget else None)
        fps = min((Fraction(limit) for limit in limits if limit), default=None)
        if spec.constant_rate or spec.speed > 1:
            fps = fps or source.fps
        settings = EncoderSettings(
            size,
            fps or source.fps,
            1 / fps if fps and spec.constant_rate else TIME_BASE,
            (budget and budget.quantiser) or self.quantiser,
            "high" if budget else "low",
            constant_rate=spec.constant_rate,
            # Before version 0.3, our videos were tagged as BT.709 in error.
            transfer=SRGB if self._main.tags.is_ours else source.transfer,
        )
        is_unchanged = not (budget or fps or spec.quality or painter.changes_pictures)
        if is_unchanged and (self.codec, size) == (source.codec, source.size):
            copies = source if self._main.can_be_copied else None
            are_whole = copies and all(
                not start and video.can_be_copied and video.track.coding == source.coding
                for video, start, _ in self._spans
            )
            # Even where whole videos meet, two keyframes with the same id may need an encoder.
            needs_encoder = copies and (not are_whole or self._spans[1:])
            if needs_encoder and (encoder := matching_encoder(source, settings)):
                return Splicer(parts.enter_context(closing(encoder)), painter, copies)
            if are_whole:
                return Splicer(None, painter, copies)
        encoder = parts.enter_context(closing(open_software(self.codec, settings)))
        return Splicer(encoder, painter, None, fps)

    def _frames(self) -> Iterator[LazyFrame]:
        at, speed = 0.0, self._spec.speed
        for video, group in runs(self._spans):
            cuts = [(span.start, span.end) for span in group]
            start = cuts[0][0]
            frames = frames_with_info(video, start) if self._has_index else video.frames(start)
            if redaction := self._redaction:
                frames = redaction.with_covers(video, frames)
            starts, offset = iter(cuts), 0.0
            for frame in between(frames, cuts, at):
                if frame.after_cut:
                    offset = next(starts)[0] - frame.time
                info = self._info(video, frame, frame.time + offset)
                yield frame._replace(time=frame.time / speed, end=frame.end / speed, info=info)
            at += sum(end - start for start, end in cuts)
            video.close()

    def _info(self, video: Video, frame: LazyFrame, source_time: float) -> FrameInfo | None:
        if not video.clock:
            return None
        size, wall = video.track.size, video.clock.wall_at(source_time)
        info = frame.info or FrameInfo(wall, None, size)
        if frame.after_cut:
            # A frame that begins at the cut was grabbed a little after it, and keeps its times.
            info = info.later(max(0.0, wall - info.wall))._replace(damage=Damage([size.rect]))
        info = info._replace(
            has_pointer_moved=video.is_pointing_at(source_time),
            source_size=video.source_size_at(source_time) or size,
        )
        info = _masked(info, self._spec.masks) if self._spec.masks else info
        return _cropped(info, self._spec.region) if self._spec.region else info

    def _audio(self, number: int, budget: Budget | None) -> tuple[AudioTrack, Iterator[Packet]]:
        name, bit_rate = self._format.audio_encoder, budget.audio_bit_rate if budget else None
        (span, *others), mix, speed = self._spans, self.audio_mixes[number], self._spec.speed
        title = " + ".join(self._audio_titles[one] for one in mix)
        encoder = AudioEncoder(name, number + 1, title, bit_rate, self._is_mono)
        if not (others or bit_rate or mix[1:] or speed != 1) and span.video.can_be_copied:
            stored = span.video.audio[number]
            if (stored.codec, stored.is_mono) == (audio.CODEC_OF_ENCODER[name], self._is_mono):
                return encoder.track, audio.copied(span, number, encoder.track)
        return encoder.track, audio.encoded(self._spans, mix, speed, encoder)
