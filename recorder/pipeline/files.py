"""Opens the sink on disk that a plan calls for."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from recorder.formats import CONTAINERS
from recorder.geometry import Size
from recorder.media import Track
from recorder.options import Options
from recorder.pipeline.plan import Plan
from recorder.sinks.base import Sink
from recorder.sinks.disk import Destination, NewFile
from recorder.sinks.file import FileSink
from recorder.sinks.gif import GifSink
from recorder.sinks.hls import Playlist
from recorder.sinks.index import Indexed
from recorder.sinks.segments import SegmentSink
from recorder.sinks.sequence import SequenceSink
from recorder.sinks.series import Series


def open_video(
    destination: Destination,
    container: str,
    tracks: Sequence[Track],
    options: Options,
    live: bool = True,
) -> Sink:
    max_size = options.max_size if live else None
    sink = FileSink(destination, CONTAINERS[container], tracks, max_size, live)
    return Indexed(sink, destination, options.index, live)


def _open_segments(
    plan: Plan, tracks: Sequence[Track], options: Options, name: str, emit: Callable[..., None]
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
    tracks: Sequence[Track],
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
