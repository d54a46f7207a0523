"""Makes the audio of a clip. It is copied if it is one piece, and otherwise encoded anew."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import av
import numpy as np
from av.filter import Graph

from recorder.audio.mixer import Mixer
from recorder.encode.audio import AudioEncoder
from recorder.footage.frames import ROUNDING
from recorder.footage.selection import Span
from recorder.media.packet import AUDIO_TIME_BASE, SAMPLE_RATE, AudioTrack, Packet, Samples

CODEC_OF_ENCODER = {"aac": "aac", "libopus": "opus"}
_SILENT_BYTES = 8  # No packet of AAC or Opus that is this small holds any audio.
_DRIFT = 0.005  # Matroska's times are rounded, so packets count as gapless within this.
_FADE = SAMPLE_RATE // 500  # Without a fade at each side, a cut would click.
_BLOCK = SAMPLE_RATE // 2
_WORTH_A_SEEK = 10.0


def decoded(
    span: Span, number: int, skips_silence: bool = False
) -> Iterator[tuple[float, Samples]]:
    """Yields a track's samples with their times, from a little before the span to its end."""
    # FFmpeg would make one channel quieter as it spreads it over two.
    layout = "mono" if span.video.audio[number].is_mono else "stereo"
    resampler, expected = av.AudioResampler("fltp", layout, SAMPLE_RATE), math.inf
    with span.video.reading():
        for packet in span.video.audio_packets(number, span.start):
            if skips_silence and packet.size <= _SILENT_BYTES:
                if packet.pts * packet.time_base >= span.end:
                    return
                continue
            for frame in itertools.chain.from_iterable(map(resampler.resample, packet.decode())):
                time = frame.time or 0.0
                time = expected if abs(time - expected) < _DRIFT else time
                if time >= span.end:
                    return
                expected = time + frame.samples / SAMPLE_RATE
                samples = frame.to_ndarray().astype(np.float32, copy=False)
                yield time, np.broadcast_to(samples, (2, frame.samples))


class _Reader:
    """Reads one track forward, by sample numbers. It gives silence where the track has no audio."""

    def __init__(self, span: Span, number: int) -> None:
        has_track = number < len(span.video.audio)
        self._pieces = decoded(span, number) if has_track else iter(())
        self._piece = next(self._pieces, None)

    def read(self, first: int, count: int) -> Samples:
        result = np.zeros((2, count), np.float32)
        while self._piece:
            time, samples = self._piece
            offset = round(time * SAMPLE_RATE) - first
            start, end = max(0, offset), min(count, offset + samples.shape[1])
            if start < end:
                result[:, start:end] = samples[:, start - offset : end - offset]
            if offset + samples.shape[1] > count:
                break
            self._piece = next(self._pieces, None)
        return result


def _samples(spans: list[Span], numbers: Sequence[int]) -> Iterator[Samples]:
    """Yields the mix of those tracks, for exactly as long as the spans last."""
    written, elapsed, mixer = 0, 0.0, Mixer()
    readers, reached = list[_Reader](), spans[0]
    for position, span in enumerate(spans):
        video, start, end = span
        is_near = video is reached.video and -ROUNDING <= start - reached.end <= _WORTH_A_SEEK
        if not (readers and is_near):
            readers = [_Reader(span._replace(end=video.duration + 1), one) for one in numbers]
        elapsed, reached = elapsed + end - start, span
        length = round(elapsed * SAMPLE_RATE) - written
        # Segments join with no cut, so they need no fade.
        fades_in = position > 0 and start > 0
        fades_out = position + 1 < len(spans) and end < video.duration
        for done in range(0, length, _BLOCK):
            block = round(start * SAMPLE_RATE) + done, min(_BLOCK, length - done)
            samples = mixer.mix([reader.read(*block) for reader in readers])
            places = done + np.arange(samples.shape[1], dtype=np.float32)
            if fades_in:
                samples *= np.minimum(places / _FADE, 1)
            if fades_out:
                samples *= np.minimum((length - places) / _FADE, 1)
            yield samples
        written += length


def _at_speed(blocks: Iterable[Samples], speed: float, length: int) -> Iterator[Samples]:
    """Yields `length` samples of the audio, faster or slower but at the same pitch."""
    graph = Graph()
    source = graph.add_abuffer(
        sample_rate=SAMPLE_RATE, format="fltp", layout="stereo", time_base=AUDIO_TIME_BASE
    )
    # One filter sounds right from half to twice the speed, so larger factors take several.
    count = math.ceil(abs(math.log2(speed)))
    steps = [graph.add("atempo", str(speed ** (1 / count))) for _ in range(count)]
    graph.link_nodes(source, *steps, graph.add("aformat", "fltp"), graph.add("abuffersink"))
    graph.configure()
    # Silence after the end pushes out what the filters hold back.
    for block in itertools.chain(blocks, itertools.repeat(np.zeros((2, _BLOCK), np.float32))):
        frame = av.AudioFrame.from_ndarray(block, "fltp", "stereo")
        frame.sample_rate = SAMPLE_RATE
        graph.push(frame)
        with contextlib.suppress(av.BlockingIOError):
            while length > 0:
                samples = np.asarray(graph.pull().to_ndarray(), np.float32)[:, :length]
                length -= samples.shape[1]
                yield samples
        if length <= 0:
            return


def encoded(
    spans: list[Span], numbers: Sequence[int], speed: float, encoder: AudioEncoder
) -> Iterator[Packet]:
    blocks = _samples(spans, numbers)
    if speed != 1:
        seconds = sum(end - start for _, start, end in spans) / speed
        blocks = _at_speed(blocks, speed, round(seconds * SAMPLE_RATE))
    for block in blocks:
        yield from encoder.encode(block)
    yield from encoder.close()


def renumbered(
    packets: Iterable[tuple[float, bytes]], track: AudioTrack, number: int, start: float, end: float
) -> Iterator[Packet]:
    """Yields the packets that are heard from `start` to `end`, with times that begin at zero.

    The cut is exact to half a packet. Players skip the priming at the start of a file, so that
    much audio from before `start` is included.
    """
    size = track.packet_samples
    lead = (track.priming + size / 2) / SAMPLE_RATE
    pts, length = -track.priming, round((end - start) * SAMPLE_RATE)
    for time, data in itertools.dropwhile(lambda packet: packet[0] + lead < start, packets):
        if (due := round((time - start) * SAMPLE_RATE)) > pts + size:  # The audio has a hole.
            pts = due
        if pts >= length:
            return
        yield Packet(number, data, pts, min(size, length - pts), AUDIO_TIME_BASE, True)
        pts += size


def copied(span: Span, number: int, track: AudioTrack) -> Iterator[Packet]:
    packets = span.video.audio_packets(number, span.start)
    timed = ((float(one.pts * one.time_base), bytes(one)) for one in packets)
    return renumbered(timed, track, number + 1, span.start, span.end)
