"""The process that sends a live stream. It prints an empty line once connected, or what failed."""

import io
import logging
import pickle
import signal
import sys
from urllib.parse import urlsplit

import av

from recorder.media.packet import Packet
from recorder.outputs.muxer import Muxer
from recorder.system import logs
from recorder.system.ffmpeg_log import log_ffmpeg

_TIMEOUT_SECONDS = 5
_MUXERS = {
    "rtmp": ("flv", {"flvflags": "no_duration_filesize"}),
    "rtmps": ("flv", {"flvflags": "no_duration_filesize"}),
    "rtsp": ("rtsp", {"rtsp_transport": "tcp"}),
    # With its length in front, a receiver need not wait for the next frame to see one's end.
    "udp": ("mpegts", {"omit_video_pes_length": "0"}),
}
_UDP_PAYLOAD = 1316  # seven transport packets, which fit an Ethernet frame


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
    signal.alarm(_TIMEOUT_SECONDS)  # This ends the process, whatever call it is stuck in.
    # The picture does not wait for the sound, which is always a little later.
    muxer = Muxer(url, format, options | {"max_interleave_delta": "1"}, tracks)
    print(flush=True)
    start = None
    while True:
        signal.alarm(0)
        more = pipe.peek(1)
        signal.alarm(_TIMEOUT_SECONDS)
        if not more:
            return muxer.close()
        packet: Packet = pickle.load(pipe)
        start = packet.time if start is None else start
        muxer.mux(packet._replace(pts=packet.pts - round(start / packet.time_base)))


if __name__ == "__main__":
    try:
        _relay()
    except av.FFmpegError as error:
        print(error.strerror)  # The whole message would hold the address.
