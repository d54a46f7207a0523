"""Packets into a container, through PyAV."""

import itertools
import os
import struct
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, cast

import av
from av.packet import PacketSideData, packet_sidedata_type_from_literal
from av.stream import Stream

from recorder.media.packet import Packet, Track

_HEVC = av.Codec("hevc").id
_SKIP_SAMPLES = packet_sidedata_type_from_literal("skip_samples")


class Staging:
    """Stands in for the file, so that FFmpeg never sees a path and never waits for the disk.

    What it writes at the end is kept apart from what it rewrites, so that the two can reach the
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
        self._position = offset + (0, self._position, self.committed + len(self.appended))[whence]
        return self._position

    def tell(self) -> int:
        return self._position


class Muxer:
    def __init__(
        self, target: Any, muxer: str, options: Mapping[str, str], tracks: Sequence[Track]
    ) -> None:
        # By default, strictly in order of time: a fragment of an MP4 that ended without sight of
        # the next frame would have to guess how long its last one lasts.
        options = {"flush_packets": "1", "max_interleave_delta": "0", **options}
        self._container = av.open(target, "w", format=muxer, container_options=options)
        self._streams = [self._add(track) for track in tracks]
        self._whole_packets = [getattr(one.template, "frame_size", 0) for one in tracks]
        self._container.start_encoding()

    def _add(self, track: Track) -> Stream:
        stream: Stream = self._container.add_stream_from_template(track.template, opaque=True)
        stream.time_base = track.time_base
        if track.title:
            stream.metadata.update(title=track.title, handler_name=track.title)
        if self._container.format.name == "mp4" and track.template.codec_context.codec.id == _HEVC:
            stream.codec_context.codec_tag = "hvc1"  # Apple's players refuse the default tag
        return stream

    def mux(self, packet: Packet) -> None:
        # A packet of its own for each muxer: muxing rewrites the timestamps in place.
        copy: av.Packet[Stream] = av.Packet(packet.data)
        copy.stream = self._streams[packet.track]
        copy.time_base = packet.time_base
        copy.pts = copy.dts = packet.pts
        copy.duration = packet.duration
        copy.is_keyframe = packet.keyframe
        if (padding := self._whole_packets[packet.track] - packet.duration) > 0:
            skip = cast(Any, PacketSideData)(_SKIP_SAMPLES, 10)
            skip.update(struct.pack("<IIxx", 0, padding))
            copy.set_sidedata(skip)
        self._container.mux_one(copy)

    def close(self, marks: Sequence[tuple[float, str]] = (), end: float = 0) -> None:
        """Each mark, a time and a title, becomes a chapter that lasts until the next."""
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
