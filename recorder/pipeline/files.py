"""Opens the sink on disk that a plan calls for."""

import os
from collections.abc import Callable
from contextlib import ExitStack

from recorder.config.formats import CONTAINERS
from recorder.config.options import Options
from recorder.media.geometry import Size
from recorder.media.packet import Tracks
from recorder.outputs.base import Sink
from recorder.outputs.disk import Destination, NewFile
from recorder.outputs.file import FileSink
from recorder.outputs.gif import GifSink
from recorder.outputs.hls import Playlist
from recorder.outputs.index import Indexed
from recorder.outputs.segments import SegmentSink
from recorder.outputs.sequence import SequenceSink
from recorder.outputs.series import Series
from recorder.pipeline.plan import Plan


def open_video(
    destination: Destination,
    container: str,
    tracks: Tracks,
    options: Options,
    live: bool = True,
) -> Sink:
    max_size = options.max_size if live else None
    sink = FileSink(destination, CONTAINERS[container], tracks, max_size, live)
    return Indexed(sink, destination, options.index, live)


def _open_segments(
    plan: Plan, tracks: Tracks, options: Options, name: str, emit: Callable[..., None]
) -> Sink:
    assert plan.segment
    path = folder = plan.destination.path
    extension, playlist = plan.container, None
    with ExitStack() as undo:
        if plan.kind == "m3u8":
            playlist = Playlist(plan.destination, plan.segment)
            undo.callback(playlist.close, discard=True)
            path, extension = playlist.path, "ts"
            folder, name = os.path.split(os.path.splitext(path)[0])
        series = Series(folder, name, options.keep_size, options.keep_for)
        undo.callback(series.close)

        def open_next() -> Sink:
            destination = Destination(series.next_path(extension), options.file_mode, "number")
            return open_video(destination, plan.container, tracks, options)

        sink = SegmentSink(path, series, plan.segment, tracks, open_next, emit, playlist)
        undo.pop_all()
    return sink


def open_on_disk(
    plan: Plan,
    frame: Size,
    tracks: Tracks,
    options: Options,
    series: str,
    emit: Callable[..., None],
) -> Sink:
    if plan.segment:
        return _open_segments(plan, tracks, options, series, emit)
    if plan.kind == "file":
        return open_video(plan.destination, plan.container, tracks, options)
    sink: Sink
    if plan.kind == "gif":
        sink = GifSink(NewFile(plan.destination), frame, options.max_size)
    else:
        sink = SequenceSink(plan.destination, options.max_size)
    return Indexed(sink, plan.destination, options.index, live=True)
