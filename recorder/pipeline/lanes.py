"""Passes each picture to the encoders, and their packets to the outputs."""

import math
from collections.abc import Mapping
from functools import cache

from recorder.config.formats import FORMATS
from recorder.config.outputs import OutputSpec
from recorder.config.spec import RecordingSpec, TimingSpec
from recorder.encode.base import Encoder, EncoderSettings
from recorder.encode.table import open_encoder
from recorder.media.clock import Pacer, segment_at
from recorder.media.frame import FrameInfo, Picture
from recorder.media.geometry import Size
from recorder.media.packet import Packet
from recorder.outputs.base import Output
from recorder.pipeline.state import Lifecycle

# A seek decodes every frame since the keyframe before it, so the GOP is counted in frames.
# Keyframes by the clock alone would be most of a still screen's bytes. A repeat decodes faster.
_GOP_CHANGES, _GOP_REPEATS = 600, 3600
# A cut that copies packets carries all since the keyframe before it, hidden but readable.
_MOST_HIDDEN_SECONDS = 10
_LONGEST_HEARTBEAT = max(format.heartbeat for format in FORMATS.values())
_FINE_TICKS_A_SECOND = 90_000


class KeyframePolicy:
    """Asks for a keyframe at each segment boundary, or else some seconds after a change."""

    def __init__(self, timing: TimingSpec) -> None:
        self._segment = timing.segment
        # The keyframe must be asked for at the last frame before the time is up.
        self._delay = _MOST_HIDDEN_SECONDS - max(_LONGEST_HEARTBEAT, float(1 / timing.fps)) - 0.1
        self._changes, self._repeats = _GOP_CHANGES, 0  # since the keyframe
        self._keyframe_at, self._changed_at = 0.0, math.inf

    def note(self, frame: Packet) -> None:
        if frame.keyframe:
            self._changes = self._repeats = 0
            self._keyframe_at, self._changed_at = frame.time, math.inf
        elif frame.info and not frame.info.damage:
            self._repeats += 1
        else:
            self._changes += 1
            if self._changes == 1:
                self._changed_at = frame.time

    def is_due(self, time: float) -> bool:
        if self._changes >= _GOP_CHANGES or self._repeats >= _GOP_REPEATS:
            return True
        if self._segment:  # Segments are an archive, in which more keyframes would cost too much.
            return segment_at(time, self._segment) > segment_at(self._keyframe_at, self._segment)
        return time >= self._changed_at + self._delay


class Lane:
    """An encoder, and the outputs that get its packets.

    A replay or a stream needs many keyframes, which would inflate a file beside it. So those are
    in a `twin` lane. That has packets of its own only while the encoder is a cheap one.
    """

    def __init__(
        self,
        encoder: Encoder,
        outputs: list[Output],
        timing: TimingSpec,
        twin: "Lane | None" = None,
    ) -> None:
        self.encoder, self._outputs, self._twin = encoder, outputs, twin
        self._keyframes = KeyframePolicy(timing)
        self._tick_seconds = float(encoder.settings.time_base)

    def encode(self, picture: Picture) -> None:
        twin, time = self._twin, picture.tick * self._tick_seconds
        was_shared = twin is not None and not self.encoder.is_cheap
        keyframe = self._wants_keyframe(time) or bool(
            twin and was_shared and twin._wants_keyframe(time)
        )
        packets = self.encoder.encode(picture, keyframe)
        self._write(packets, picture.info)
        if twin and not self.encoder.is_cheap:  # An encoder that takes over makes a keyframe.
            twin._write(packets, picture.info)
        elif twin:
            keyframe = was_shared or twin._wants_keyframe(time)
            twin._write(twin.encoder.encode(picture, keyframe), picture.info)

    def _wants_keyframe(self, time: float) -> bool:
        wishes = [output.wants_keyframe(time) for output in self._outputs]
        return self._keyframes.is_due(time) or any(wishes)

    def _write(self, packets: list[Packet], info: FrameInfo | None) -> None:
        for packet in packets:
            frame = packet if packet.info else packet._replace(info=info)
            self._keyframes.note(frame)
            for output in self._outputs:
                output.write(frame)

    def close(self) -> None:
        """Passes on the packets that the encoder has held back."""
        self._write(self.encoder.close(), None)


def open_encoders(
    spec: RecordingSpec, size: Size, has_fine_ticks: bool, lifecycle: Lifecycle
) -> dict[OutputSpec, Encoder]:
    """Returns each output's encoder. They share one unless their ceilings on the bit rate differ.

    Fine ticks are for a program that gives its frames' times.
    """
    video, timing = spec.video, spec.timing
    time_base, frame_ticks = Pacer(timing.fps, timing.constant_rate).time_base, 1
    if has_fine_ticks:
        time_base /= math.ceil(_FINE_TICKS_A_SECOND * time_base)
        frame_ticks = round(1 / timing.fps / time_base)

    @cache
    def encoder_for(max_bitrate: int | None) -> Encoder:
        settings = EncoderSettings(
            *(size, timing.fps, time_base, video.quality, video.effort),
            *(frame_ticks, timing.constant_rate, max_bitrate),
        )
        return open_encoder(
            video.codec, video.encoder, settings, lifecycle.warnings, lifecycle.emit
        )

    return {output: encoder_for(spec.max_bitrate_for(output)) for output in spec.outputs}


def open_lanes(
    encoders: Mapping[OutputSpec, Encoder], outputs: Mapping[OutputSpec, Output], timing: TimingSpec
) -> list[Lane]:
    """Returns a lane for each encoder that has an output."""
    lanes = []
    for encoder in dict.fromkeys(encoders[spec] for spec in outputs):
        specs = [spec for spec in outputs if encoders[spec] is encoder]
        stored = [outputs[spec] for spec in specs if not spec.needs_many_keyframes]
        live = [outputs[spec] for spec in specs if spec.needs_many_keyframes]
        if stored and live and (twin := encoder.twin()):
            lanes.append(Lane(encoder, stored, timing, Lane(twin, live, timing)))
        else:
            lanes.append(Lane(encoder, stored + live, timing))
    return lanes
