"""Opens the parts of a recording, each with its way to be closed."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from recorder.config.spec import RecordingSpec
from recorder.convert.converter import Converter, open_converter
from recorder.convert.cpu import CpuConverter
from recorder.encode.base import EncoderSettings
from recorder.encode.table import input_format, open_encoder
from recorder.errors import CaptureError
from recorder.events import Emit
from recorder.media.clock import Pacer
from recorder.media.geometry import Size
from recorder.media.packet import Tracks
from recorder.outputs.base import OutputContext
from recorder.outputs.table import Outputs
from recorder.pipeline.audio import Sound
from recorder.pipeline.capture import Capture
from recorder.pipeline.frame_log import FrameLog
from recorder.pipeline.worker import Worker
from recorder.sources import open_source
from recorder.sources.base import Opening, Source, mask_notes
from recorder.system.liveness import Watchdog
from recorder.system.logs import Warnings


class Parts:
    """Each field is None until that part is open. Other threads may read them."""

    def __init__(
        self, spec: RecordingSpec, emit: Emit, on_error: Callable[[Exception], None]
    ) -> None:
        self.source: Source | None = None
        self.sound: Sound | None = None
        self.worker: Worker | None = None
        self.capture: Capture | None = None
        self.outputs: Outputs | None = None
        self.facts: dict[str, Any] = {}
        self.notes: list[str] = []
        self.warnings, self.watchdog = Warnings(), Watchdog()
        self.discard = False
        self._spec, self._emit, self._on_error = spec, emit, on_error

    def open(self, stack: ExitStack, opening: Opening) -> Capture:
        """`stack` closes in reverse: ring and encoders, outputs, OpenGL objects, the source."""
        spec, video, timing = self._spec, self._spec.video, self._spec.timing
        pacer, rgb = Pacer(timing.fps, timing.constant_rate), input_format(video.codec) == "bgra"
        self.source = source = open_source(spec.source, opening)
        stack.callback(source.close)
        frame = video.size or source.canvas.size
        frame = frame if rgb else frame.even
        self.notes += mask_notes(source, spec.source)
        converter = CpuConverter(frame, "bgra") if rgb else self._open_converter(source, frame)
        stack.callback(converter.close)
        settings = EncoderSettings(
            frame,
            timing.fps,
            pacer.time_base,
            video.quantiser,
            video.effort,
            1,
            timing.constant_rate,
        )
        encoder = open_encoder(video.codec, video.encoder, settings, self.warnings)
        self.facts = {
            "source": source.description,
            "width": frame.width,
            "height": frame.height,
            "convert": converter.kind,
            "encoder": encoder.name,
        }
        tracks = Tracks(encoder.track)
        stack.callback(lambda: self.outputs.close(self.discard) if self.outputs else None)
        if spec.audio:
            self.sound = Sound(
                spec.audio,
                timing.duration,
                lambda item: outputs.write(item),
                self._emit,
                self._on_error,
            )
            stack.callback(self.sound.finish)
            tracks = Tracks(encoder.track, tuple(self.sound.tracks))
        context = OutputContext(tracks, self._emit, self.warnings, self.watchdog, self._on_error)
        self.outputs = outputs = Outputs(spec.outputs, context)
        self.worker = Worker(
            converter.pictures(), encoder, outputs, timing.constant_rate, self._on_error
        )
        stack.callback(self.worker.join)
        stack.callback(converter.finish)
        indexed = any(getattr(output, "index", False) for output in spec.outputs)
        log = FrameLog(outputs.write, pacer, frame, timing.constant_rate) if indexed else None
        self.capture = Capture(source, converter, self.worker, outputs, pacer, timing, log)
        return self.capture

    def _open_converter(self, source: Source, frame: Size) -> Converter:
        converter = open_converter(self._spec.video.convert, frame, source.x_display, self.notes)
        if self._spec.source.texture:
            from recorder.pipeline.texture import capture_to_texture

            try:
                capture_to_texture(source)
            except CaptureError as error:
                self.notes.append(f"capturing through memory, not to a texture: {error}")
        return converter
