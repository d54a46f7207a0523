"""Makes a stretch out of the middle of a recording look like a recording of its own."""

from recorder.media.packet import Annotation, Item, Packet, Tracks
from recorder.outputs.base import Writer, WriterWrapper


def heard_at(packet: Packet, tracks: Tracks) -> float:
    """A cut at time T begins with the first packet for which this is T or more.

    Players skip the priming at the start of a file, so that packet also ends the file before,
    cut down to the priming. Every sample is then heard once, within half a packet of its time.
    """
    return packet._replace(
        pts=packet.pts + tracks.priming(packet.track) + packet.duration // 2
    ).time


class Excerpt(WriterWrapper):
    def __init__(self, inner: Writer, tracks: Tracks, start: float) -> None:
        super().__init__(inner)
        self._tracks = tracks
        self._start = start
        self._zeros: dict[int, int] = {}

    def write(self, item: Item) -> None:
        if isinstance(item, Annotation):
            self._inner.write(item._replace(time=max(0.0, item.time - self._start)))
        else:
            zero = self._zeros.setdefault(item.track, item.pts + self._tracks.priming(item.track))
            self._inner.write(item._replace(pts=item.pts - zero))
