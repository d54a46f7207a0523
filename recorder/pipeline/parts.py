"""Opens the parts of a recording, each with its way to be closed."""

from collections.abc import Callable
from contextlib import ExitStack

from recorder.config.options import Options
from recorder.convert.converter import Converter, open_converter
from recorder.convert.cpu import CpuConverter
from recorder.encode.base import Encoder, EncoderSettings
from recorder.encode.table import open_encoder
from recorder.errors import CaptureError
from recorder.media.clock import Pacer
from recorder.media.geometry import Size
from recorder.media.packet import Tracks
from recorder.pipeline.audio import Sound
from recorder.pipeline.capture import Capture
from recorder.pipeline.frame_log import FrameLog
from recorder.pipeline.outputs import Outputs
from recorder.pipeline.worker import Worker
from recorder.results import RecordingStatus
from recorder.sources import open_source
from recorder.sources.base import Opening, Source, mask_notes
from recorder.system.logs import Warnings


class Parts:
    """Each field is None until that part is open. Other threads may read them."""

    def __init__(
        self,
        options: Options,
        outputs: Outputs,
        emit: Callable[..., None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self.source: Source | None = None
        self.sound: Sound | None = None
        self.worker: Worker | None = None
        self.capture: Capture | None = None
        self.notes: list[str] = []
        self.warnings = Warnings()
        self.discard = False
        self._pacer = Pacer(outputs.plan.fps, options.cfr)
        self._options, self._outputs = options, outputs
        self._emit, self._on_error = emit, on_error

    def open(
        self, stack: ExitStack, status: RecordingStatus, opening: Opening, series: str
    ) -> Capture:
        """`stack` closes in reverse: ring and encoders, sinks, OpenGL objects, the source."""
        options, outputs, plan = self._options, self._outputs, self._outputs.plan
        self.source = source = open_source(options, opening)
        stack.callback(source.close)
        status.source, status.waiting_for = source.description, None
        frame = options.size or source.canvas.size
        status.width, status.height = frame = frame if plan.rgb else frame.even
        self.notes += mask_notes(source, options)

        converter = self._open_converter(source, frame)
        stack.callback(converter.close)
        encoder = self._open_encoder(frame)
        status.convert, status.encoder = converter.kind, encoder.name
        tracks = Tracks(encoder.track)

        stack.callback(lambda: outputs.close(self.discard))
        if options.audio:
            self.sound = Sound(
                options, plan.sound_encoder, outputs.write, self._emit, self._on_error
            )
            stack.callback(self.sound.finish)
            tracks = Tracks(encoder.track, tuple(self.sound.tracks))
        outputs.open(frame, tracks, series)
        self.worker = Worker(converter.pictures(), encoder, outputs, options.cfr, self._on_error)
        stack.callback(self.worker.join)
        stack.callback(converter.finish)
        log = FrameLog(outputs.write, self._pacer, frame, options.cfr) if options.index else None
        self.capture = Capture(
            source, converter, self.worker, outputs, self._pacer, options.duration, log
        )
        return self.capture

    def _open_converter(self, source: Source, frame: Size) -> Converter:
        if self._outputs.plan.rgb:
            return CpuConverter(frame, "bgra")
        if self._options.capture == "memory":
            return open_converter(self._options.convert, frame, source.x_display, self.notes)
        converter = open_converter("gpu", frame, source.x_display, self.notes)
        from recorder.pipeline.texture import capture_to_texture

        try:
            capture_to_texture(source)
        except CaptureError as error:
            self.notes.append(f"capturing through memory, not to a texture: {error}")
        return converter

    def _open_encoder(self, frame: Size) -> Encoder:
        options, plan = self._options, self._outputs.plan
        time_base = self._pacer.time_base
        settings = EncoderSettings(frame, plan.fps, time_base, options.quality, options.effort)
        codec = "png" if plan.kind == "sequence" else plan.codec
        settings = settings._replace(constant_rate=options.cfr)
        return open_encoder(codec, options.encoder, settings, self.warnings)
