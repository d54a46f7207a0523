"""Makes a stretch out of the middle of a recording look like a recording of its own."""

from collections.abc import Sequence

from recorder.media.packet import Item, Note, Packet, Track
from recorder.outputs.base import Sink, Wrapper


def heard_at(packet: Packet, track: Track) -> float:
    """A cut at time T begins with the first packet for which this is T or more.

    Players skip the priming at the start of a file, so that packet also ends the file before,
    cut down to the priming. Every sample is then heard once, within half a packet of its time.
    """
    return packet._replace(pts=packet.pts + track.priming + packet.duration // 2).time


class Excerpt(Wrapper):
    def __init__(self, inner: Sink, tracks: Sequence[Track], start: float) -> None:
        super().__init__(inner)
        self._tracks = tracks
        self._start = start
        self._zeros: dict[int, int] = {}

    def write(self, item: Item) -> None:
        if isinstance(item, Note):
            self._inner.write(item._replace(time=max(0.0, item.time - self._start)))
        else:
            zero = self._zeros.setdefault(item.track, item.pts + self._tracks[item.track].priming)
            self._inner.write(item._replace(pts=item.pts - zero))
