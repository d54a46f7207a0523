"""Records pictures that a program has made as arrays."""

import os
from typing import Any

from recorder.api.hosted import HostedRecorder
from recorder.config import parsers
from recorder.config.option import parsed
from recorder.convert.cpu import CpuConverter
from recorder.encode.table import encoded_size
from recorder.errors import UsageError
from recorder.media.geometry import Size
from recorder.pipeline.pipeline import Pipeline
from recorder.sources.arrays import ArraySource, checked_picture


class FrameRecorder(HostedRecorder):
    """Records arrays or Pillow images. It converts and encodes only what differs from the last."""

    def __init__(
        self,
        output: str | os.PathLike[str] | None = None,
        *,
        size: tuple[int, int] | str | None = None,
        realtime: bool | None = None,
        **options: Any,
    ) -> None:
        """Opens the file, or with no `size`, leaves that to the first picture, which gives it.

        Unless `realtime`, each picture is the next frame. Its default is False if `fps` is given
        and there is no audio.
        """
        super().__init__(output, options)
        self._counts_frames = bool(options.get("fps")) and not self._spec.audio
        if realtime is not None:
            self._counts_frames = not parsed("realtime", realtime, parsers.switch)
        self._is_realtime = realtime is not None and not self._counts_frames
        self._count = 0  # of the pictures that were given their time by counting
        self._source = ArraySource()
        if size is not None:
            self._open_at(parsed("size", size, parsers.size))

    def _open_at(self, size: Size) -> Pipeline:
        size = encoded_size(self._spec.video.codec, size)
        return self._open(size, self._source, CpuConverter(size, self._format))

    def _time_for(self, given: float | None) -> float | None:
        """Returns the next frame's time in seconds, or None if the clock is to give it."""
        if given is not None and self._is_realtime:
            raise UsageError(
                "time cannot be given together with realtime, which times each frame by the clock"
            )
        if given is not None and self._count:
            raise UsageError("give a time with every frame or with none")
        self._counts_frames &= given is None
        if not self._counts_frames:
            return given
        self._count += 1
        return float((self._count - 1) / self._fps)

    def write(self, picture: Any, time: float | None = None) -> bool:
        """Records a picture. Returns False once the recording has ended.

        The picture is grey, RGB or RGBA as uint8, or a Pillow image. With `time`, in seconds, or as
        the next frame, it waits for the encoder and drops nothing. By the clock, only the first
        call waits: of pictures that come too fast, the latest is recorded.
        """
        array = checked_picture(picture)
        with self._callers_turn():
            time = self._time_for(time)
            if not self._takes_frame_at(time):
                return False
            pipeline = self._pipeline or self._open_at(Size(array.shape[1], array.shape[0]))
            if self._by_clock is None:
                self._source.show(array)
                self._start(pipeline, time)
            elif time is None:
                self._source.show(array)
                self._news.notify()
            else:
                self._add_frame(pipeline, time, lambda: self._source.show(array))
        return True
