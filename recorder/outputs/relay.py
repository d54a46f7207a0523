"""The process that sends a live stream. It prints an empty line once connected, or what failed."""

import io
import logging
import os
import pickle
import signal
import ssl
import sys
from collections.abc import Iterator
from urllib.parse import urlsplit

import av

from recorder.media.packet import AUDIO_TIME_BASE, AudioTrack, Packet
from recorder.outputs.muxer import Muxer
from recorder.system import logs
from recorder.system.ffmpeg_log import log_ffmpeg
from recorder.system.liveness import STREAM_DEADLINE

_MUXERS = {
    "rtmp": ("flv", {"flvflags": "no_duration_filesize"}),
    "rtmps": ("flv", {"flvflags": "no_duration_filesize"}),
    "rtsp": ("rtsp", {"rtsp_transport": "tcp"}),
    # With its length in front, a receiver need not wait for the next frame to see one's end.
    "udp": ("mpegts", {"omit_video_pes_length": "0"}),
}
_CA_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
_AAC_SAMPLES, _SILENT_AAC = 1024, bytes.fromhex("211004608c1c")  # a stereo packet with no bands
_MOST_SILENCE = 2.0
_UDP_PAYLOAD = 1316  # seven transport packets, which fit an Ethernet frame


class _Silence:
    """An audio track with nothing in it. YouTube takes no RTMP stream without one."""

    track = AudioTrack("aac", _AAC_SAMPLES, _AAC_SAMPLES, "silence")

    def __init__(self) -> None:
        self._next = Packet(1, _SILENT_AAC, 0, _AAC_SAMPLES, AUDIO_TIME_BASE, True)

    def until(self, time: float) -> Iterator[Packet]:
        # Where a slow connection has skipped ahead, the silence does too.
        skipped = round((time - _MOST_SILENCE) / AUDIO_TIME_BASE)
        self._next = self._next._replace(pts=max(self._next.pts, skipped))
        while self._next.time <= time:
            yield self._next
            self._next = self._next._replace(pts=self._next.pts + self._next.duration)


def _tls_options() -> dict[str, str]:
    """Turns on certificate checks. FFmpeg has them off, and its wheel knows no system CAs."""
    usual = (ssl.get_default_verify_paths().cafile, *filter(os.path.exists, _CA_BUNDLES))
    bundle = next(filter(None, usual), None)
    return {"tls_verify": "1"} | ({"ca_file": bundle} if bundle else {})


def _relay() -> None:
    pipe = io.BufferedReader(io.FileIO(sys.stdin.fileno()))
    url, tracks, verbose = pickle.load(pipe)
    logs.log.addHandler(logging.StreamHandler())
    logs.log.setLevel(logging.DEBUG if verbose else logging.INFO)
    log_ffmpeg()
    parts = urlsplit(url)
    if parts.scheme == "udp" and "pkt_size=" not in parts.query:
        url += f"{'&' if parts.query else '?'}pkt_size={_UDP_PAYLOAD}"
    format, options = _MUXERS[parts.scheme]
    if parts.scheme == "rtmps":
        options = options | _tls_options()
    silence = _Silence() if format == "flv" and not tracks.audio else None
    if silence:
        tracks = tracks._replace(audio=(silence.track,))
    signal.alarm(STREAM_DEADLINE)  # This ends the process, whatever call it is stuck in.
    # The picture does not wait for the audio, which is always a little later.
    muxer = Muxer(url, format, options | {"max_interleave_delta": "1"}, tracks)
    print(flush=True)
    start = None
    while True:
        signal.alarm(0)
        more = pipe.peek(1)
        signal.alarm(STREAM_DEADLINE)
        if not more:
            return muxer.close()
        packet: Packet = pickle.load(pipe)
        start = packet.time if start is None else start
        packet = packet._replace(pts=packet.pts - round(start / packet.time_base))
        for one in (*(silence.until(packet.time) if silence else ()), packet):
            muxer.mux(one)


if __name__ == "__main__":
    with logs.capturing() as lines:
        try:
            _relay()
        except av.FFmpegError as error:
            # The whole message would hold the address. Only TLS's own line says what it disliked.
            refusals = [line.partition(" tls: ")[2] for line in lines if "certificate" in line]
            print(next(filter(None, refusals), error.strerror))
