"""Packets into a container, through PyAV."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import av
from av.stream import Stream

from recorder.media import Packet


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
        self, target: Any, muxer: str, options: Mapping[str, str], tracks: Sequence[Stream]
    ) -> None:
        options = {**options, "flush_packets": "1"}
        self._container = av.open(target, "w", format=muxer, container_options=options)
        self._streams = [self._add(track) for track in tracks]
        self._container.start_encoding()

    def _add(self, template: Stream) -> Stream:
        stream: Stream = self._container.add_stream_from_template(template, opaque=True)
        stream.time_base = template.codec_context.time_base
        if self._container.format.name == "mp4" and template.codec_context.codec.id == _HEVC:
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
        self._container.mux_one(copy)

    def close(self) -> None:
        self._container.close()


_HEVC = av.Codec("hevc").id
