"""Writes the replay buffer to a file, as it is."""

from dataclasses import replace

from recorder.config.options import Options
from recorder.errors import UsageError
from recorder.media.packet import is_frame
from recorder.outputs.excerpt import Excerpt
from recorder.pipeline.files import open_video
from recorder.pipeline.naming import MEDIA_EXTENSIONS, extension_of, video_file
from recorder.pipeline.outputs import Outputs
from recorder.results import Saved

_CATCH_UP_SECONDS = 2.0


def save_replay(
    outputs: Outputs,
    options: Options,
    until: float,
    output: str | None = None,
    last: float | None = None,
    overwrite: bool = False,
) -> Saved:
    plan, replay = outputs.plan, outputs.replay
    assert replay
    usual = "mp4" if plan.kind == "m3u8" else plan.container
    named = None if extension_of(output) in MEDIA_EXTENSIONS else usual
    options = replace(options, container=named, codec=plan.codec, overwrite=overwrite)
    destination, container = video_file(output, options, "replay")
    if container in ("gif", "m3u8"):
        raise UsageError(f"a replay is saved without re-encoding, so not as .{container}")
    options.codec_in(container)
    if container == "webm" and options.audio and plan.sound_encoder == "aac":
        raise UsageError("webm cannot hold this replay's AAC sound: save to .mkv or .mp4")

    replay.wait_for(until, _CATCH_UP_SECONDS)
    items = replay.last(last, until)
    frames = [item for item in items if is_frame(item)]
    file = open_video(destination, container, outputs.tracks, options, live=False)
    sink, done = Excerpt(file, outputs.tracks, frames[0].time), False
    try:
        for item in items:
            sink.write(item)
        done = True
    finally:
        sink.close(discard=not done)
    return Saved(sink.path, round(frames[-1].end - frames[0].time, 3), len(frames), sink.bytes)
