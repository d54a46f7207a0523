"""Decodes another program's video as a player shows it: upright, unsqueezed, in its colours."""

import contextlib
import struct
from fractions import Fraction

import av
from av.container import InputContainer
from av.filter import Graph
from av.sidedata.sidedata import Type

from recorder.media.geometry import Size
from recorder.media.packet import BT709, LIMITED_RANGE

# FFmpeg's numbers
_UNSPECIFIED = 2
_HDR_TRANSFERS = (16, 18)  # PQ and HLG
_WIDE_PRIMARIES = (9, 11, 12)  # BT.2020, DCI-P3 and Display P3
_LARGEST_SD = Size(1279, 576)  # Players take an untagged video for BT.709 if it is any larger.
_SQUARE = Fraction(1)
_DISPLAY_MATRIX = struct.Struct("=2i4x2i")  # the four numbers of it that turn and mirror


def _turns(frame: av.VideoFrame) -> list[tuple[str, str]]:
    """Returns the filters, with their arguments, that apply the frame's display matrix."""
    if not (matrix := frame.side_data.get(Type.DISPLAYMATRIX)):
        return []
    # A point goes to (x * x_to_x + y * y_to_x, x * x_to_y + y * y_to_y).
    x_to_x, x_to_y, y_to_x, y_to_y = _DISPLAY_MATRIX.unpack_from(bytes(matrix))
    swaps_axes = abs(x_to_y) > abs(x_to_x)
    across, down = (y_to_x, x_to_y) if swaps_axes else (x_to_x, y_to_y)
    needed = {
        ("transpose", "cclock_flip"): swaps_axes,
        ("hflip", ""): across < 0,
        ("vflip", ""): down < 0,
    }
    return [step for step, is_needed in needed.items() if is_needed]


class Playback:
    """Turns decoded frames into ones like ours: BT.709 of 8 bits, upright, with square pixels."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: Fraction) -> None:
        self._turns = _turns(first)
        self._pixel_aspect = pixel_aspect
        self._unturned = self._stretched(first)
        swaps_axes = any(name == "transpose" for name, _ in self._turns)
        self.size = Size(*self._unturned[::-1]) if swaps_axes else self._unturned
        self.changes_geometry = bool(self._turns) or pixel_aspect != _SQUARE
        self.maps_colours = (
            first.color_trc in _HDR_TRANSFERS or first.color_primaries in _WIDE_PRIMARIES
        )
        self._graph: tuple[object, Graph] | None = None  # with the kind of frame that it takes

    def _stretched(self, frame: av.VideoFrame) -> Size:
        """Returns the size with square pixels. Like players, it only ever lengthens a side."""
        wider, taller = max(self._pixel_aspect, _SQUARE), max(1 / self._pixel_aspect, _SQUARE)
        return Size(round(frame.width * wider), round(frame.height * taller))

    def show(self, frame: av.VideoFrame) -> av.VideoFrame:
        if frame.colorspace == _UNSPECIFIED and not _LARGEST_SD.rect.contains(_size_of(frame).rect):
            frame.colorspace = BT709
        colours = frame.format.name, frame.colorspace, frame.color_range
        is_like_ours = colours == ("yuv420p", BT709, LIMITED_RANGE) and not self.maps_colours
        if is_like_ours and not self._turns and _size_of(frame) == self.size:
            return frame
        kind = colours, _size_of(frame)
        if not self._graph or self._graph[0] != kind:
            self._graph = kind, self._build_graph(frame)
        self._graph[1].vpush(frame)
        return self._graph[1].vpull()

    def _build_graph(self, frame: av.VideoFrame) -> Graph:
        source = f"video_size={_size_of(frame)}:pix_fmt={frame.format.name}:time_base=1"
        source += f":colorspace={frame.colorspace}:range={frame.color_range}"
        place = self._stretched(frame).fitted_in(self._unturned)  # The size may change midway.
        scale = "w={}:h={}:flags=bicubic+accurate_rnd+full_chroma_int".format(*place.size)
        if self.maps_colours:
            scale += ":out_transfer=bt709:out_primaries=bt709"
        steps = [("buffer", source), ("scale", scale), ("format", "bgra")]
        steps += [("pad", "{}:{}:{}:{}".format(*self._unturned, place.x, place.y)), *self._turns]
        graph = Graph()
        graph.link_nodes(*(graph.add(*step) for step in steps), graph.add("buffersink"))
        graph.configure()
        return graph


def _size_of(frame: av.VideoFrame) -> Size:
    return Size(frame.width, frame.height)


def open_playback(container: InputContainer) -> Playback | None:
    """Decodes the first frame, which alone tells the rotation. Returns None if there is none."""
    stream = container.streams.video[0]
    ratio = stream.sample_aspect_ratio
    aspect = Fraction(ratio.numerator, ratio.denominator) if ratio else _SQUARE
    with contextlib.suppress(av.InvalidDataError, av.EOFError):
        for frame in container.decode(stream):
            return Playback(frame, aspect)
    return None


def losses(container: InputContainer, playback: Playback | None) -> list[str]:
    """Describes each thing that the file has and that a clip of it loses."""
    streams = container.streams
    format = streams.video[0].codec_context.format
    bits = format.components[0].bits if format else 8
    found = {
        "its subtitles": streams.subtitles,
        "its further video tracks or cover pictures": streams.video[1:],
        f"its {bits} bits a colour, which become 8": bits > 8,
        "its HDR or wide colours, which become BT.709": playback and playback.maps_colours,
        "its surround sound, which becomes stereo": any(one.channels > 2 for one in streams.audio),
    }
    return [words for words, applies in found.items() if applies]
