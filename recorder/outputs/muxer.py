"""Puts packets into a container, through PyAV."""

import io
import itertools
import os
import struct
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, cast

import av
from av.container import OutputContainer
from av.packet import PacketSideData, packet_sidedata_type_from_literal
from av.stream import Stream

from recorder.config.formats import CODECS
from recorder.media.packet import (
    AUDIO_TIME_BASE,
    BT709,
    SAMPLE_RATE,
    AudioTrack,
    Packet,
    Tracks,
    VideoTrack,
    matrix_and_range,
)
from recorder.media.tags import Tags

_SKIP_SAMPLES = packet_sidedata_type_from_literal("skip_samples")
_SKIP_AT_END = struct.Struct("<4xI2x")


class Staging:
    """Stands in for the file, so that FFmpeg never sees a path and never waits for the disk.

    What FFmpeg appends is kept apart from what it rewrites, so that the two can reach the
    disk in an order that is safe at every step.
    """

    def __init__(self) -> None:
        self.committed = 0
        self.appended = bytearray()
        self.patches: list[tuple[int, bytes]] = []
        self._position = 0

    def write(self, data: bytes) -> int:
        patch = data[: max(0, self.committed - self._position)]
        if patch:
            self.patches.append((self._position, patch))
        if rest := data[len(patch) :]:
            start = self._position + len(patch) - self.committed
            self.appended[start : start + len(rest)] = rest
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        end = self.committed + len(self.appended)
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: end}
        self._position = origins[whence] + offset
        return self._position

    def take(self) -> bytes:
        """Returns what has been appended, which then counts as committed."""
        taken, self.appended = bytes(self.appended), bytearray()
        self.committed += len(taken)
        return taken

    def tell(self) -> int:
        return self._position


def _add_stream(output: OutputContainer, track: VideoTrack | AudioTrack) -> Stream:
    """Adds a stream for packets that are encoded already.

    PyAV lets only an encoder's stream carry a header, so the stream is copied from one in a
    container that is never written.
    """
    with av.open(io.BytesIO(), "w", format="nut") as scratch:
        if isinstance(track, AudioTrack):
            template = scratch.add_stream(track.encoder, SAMPLE_RATE, layout=track.layout)
            scratch.start_encoding()  # Only an open encoder knows its header and its priming.
            stream: Stream = output.add_stream_from_template(template, opaque=True)
            stream.time_base = AUDIO_TIME_BASE
            stream.metadata.update(title=track.title, handler_name=track.title)
            return stream
        template = scratch.add_stream(CODECS[track.codec][0], track.fps)
        stream = output.add_stream_from_template(template, opaque=True)
    stream.time_base = track.time_base
    context = cast(av.VideoStream, stream).codec_context
    context.extradata, context.pix_fmt = track.header, track.pixel_format
    context.width, context.height = track.size
    context.color_primaries, context.color_trc = BT709, track.transfer
    context.colorspace, context.color_range = matrix_and_range(track.pixel_format)
    if (
        output.format.name in ("mp4", "mov")
        and track.codec == "hevc"
        and not track.header_may_change
    ):
        # Apple's players refuse the default tag. This one allows no header among the frames.
        context.codec_tag = "hvc1"
    return stream


class Muxer:
    """Writes encoded packets to `target`, which is a URL or an object like a file."""

    def __init__(
        self,
        target: Any,
        muxer: str,
        options: Mapping[str, str],
        tracks: Tracks,
        tags: Tags | None = None,
    ) -> None:
        # By default packets are written strictly in order of time. An MP4 fragment that ended
        # before the next frame was known would have to guess how long its last frame lasts.
        options = {"flush_packets": "1", "max_interleave_delta": "0", **options}
        self._container = av.open(target, "w", format=muxer, container_options=options)
        self._streams = [_add_stream(self._container, tracks.video)]
        self._streams += [_add_stream(self._container, track) for track in tracks.audio]
        self._packet_samples = [0, *(track.packet_samples for track in tracks.audio)]
        if tags:
            self._container.metadata.update(tags.metadata())
        self._container.start_encoding()

    def mux(self, packet: Packet) -> None:
        # Muxing rewrites the timestamps in place, so each muxer needs its own copy.
        copy: av.Packet[Stream] = av.Packet(packet.data)
        copy.stream = self._streams[packet.track]
        copy.time_base = packet.time_base
        copy.pts = copy.dts = packet.pts
        copy.duration = packet.duration
        copy.is_keyframe = packet.keyframe
        if (padding := self._packet_samples[packet.track] - packet.duration) > 0:
            skip = cast(Any, PacketSideData)(_SKIP_SAMPLES, _SKIP_AT_END.size)
            skip.update(_SKIP_AT_END.pack(padding))
            copy.set_sidedata(skip)
        self._container.mux_one(copy)

    def close(self, marks: Sequence[tuple[float, str]] = (), end: float = 0) -> None:
        """Ends the container. Each mark, a time and a title, is a chapter until the next one."""
        if marks:
            asked = (round(time * 1000) for time, _ in [*marks, (end, "")])
            # Players drop a chapter that begins with the one before.
            times = list(itertools.accumulate(asked, lambda before, at: max(at, before + 1)))
            self._container.set_chapters(
                [
                    {
                        "id": number + 1,
                        "start": times[number],
                        "end": times[number + 1],
                        "time_base": Fraction(1, 1000),
                        "metadata": {"title": title},
                    }
                    for number, (_, title) in enumerate(marks)
                ]
            )
        self._container.close()
