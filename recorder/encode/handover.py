"""Lets `screen` and x264 take turns. `screen` needs less CPU, and x264 fewer bytes for a film."""

import logging

from recorder.encode.base import Encoder
from recorder.encode.screen import ScreenEncoder
from recorder.encode.selector import EncoderSelector
from recorder.encode.trial import Opener, Trial
from recorder.errors import OutputError
from recorder.media.frame import SAME_PIXELS, Picture
from recorder.media.packet import Packet

log = logging.getLogger(__name__)


class HandoverEncoder(Encoder):
    """Passes each picture to the encoder whose turn it is. A turn begins with a keyframe.

    x264 is open only during its own turn, since it takes much memory.
    """

    def __init__(self, screen: ScreenEncoder, open_x264: Opener) -> None:
        super().__init__(screen.name, screen.track, screen.settings)
        self._screen, self._open_x264 = screen, open_x264
        self._x264: Encoder | None = None
        self._selector = EncoderSelector()
        self._tick_seconds = float(screen.settings.time_base)
        self._trial: Trial | None = None
        self._may_hand_over = self.is_cheap = True

    def twin(self) -> Encoder:
        return self._screen.twin()

    def encode(self, picture: Picture, keyframe: bool) -> list[Packet]:
        time = picture.tick * self._tick_seconds
        may_hand_over = self._may_hand_over and picture.array is not SAME_PIXELS
        if may_hand_over and self._selector.wants_x264(time) != bool(self._x264):
            self._hand_over()
            keyframe = True
        (packet,) = packets = (self._x264 or self._screen).encode(picture, keyframe)
        if self._x264 and len(packet.data) > self._screen.max_frame_bytes:
            # x264 cannot be held to the level's limit at a constant quantiser, and `screen` can.
            self._selector.give_turn_to_screen()
            return self.encode(picture, keyframe)
        if self._may_hand_over:
            self._weigh(picture, packet, time)
        return packets

    def _weigh(self, picture: Picture, packet: Packet, time: float) -> None:
        """Tells the selector what the frame cost, and runs the trials that it asks for."""
        spent, damage = len(packet.data), self._damage_of(picture)
        if packet.keyframe:
            self._selector.note_keyframe(spent)
        elif damage:
            is_film_like = bool(self._x264) or self._screen.is_film_like
            self._selector.note_change(time, spent, is_film_like)
        if damage and self._trial:
            self._trial.add(damage, spent)
            if self._trial.is_ready(picture):
                self._end_trial(self._trial, picture, time)
        elif damage and self._selector.wants_trial(time):
            self._trial = Trial(picture, self.settings)

    def _end_trial(self, trial: Trial, picture: Picture, time: float) -> None:
        self._trial = None
        x264 = trial.cost(self._open_x264, picture)
        # At work, `screen` may know an earlier picture too. Then it needs no trial of its own.
        is_cheaper = not self._x264 and trial.spent <= x264
        screen = trial.spent if is_cheaper else trial.cost(self._screen.twin, picture)
        self._selector.note_trial(time, screen, x264)

    def _hand_over(self) -> None:
        self._trial = None
        if self._x264:
            self._x264.close()
            self._x264 = None
        else:
            try:
                x264 = self._open_x264(self.settings)
                if x264.track != self.track:
                    raise OutputError("its header has changed")
                self._x264 = x264
            except OutputError as error:
                log.warning("x264 cannot take over, so films will be large: %s", error)
                self._may_hand_over = False
        at_work = self._x264 or self._screen
        self.name, self.is_cheap = at_work.name, at_work.is_cheap
        log.info("encoder: %s takes over", self.name)

    def add_threads(self) -> None:
        if self._x264:
            self._x264.add_threads()

    def close(self) -> list[Packet]:
        return self._x264.close() if self._x264 else []
