"""Mixing without clipping."""

import numpy as np

from recorder.audio.mixer import Mixer


def test_the_mixer_leaves_quiet_audio_alone_and_recovers():
    mixer, quiet = Mixer(), np.full((2, 48000), 0.25, np.float32)
    assert (mixer.mix([quiet, quiet]) == 0.5).all()
    assert mixer.mix([4 * quiet, 4 * quiet]).max() <= 0.9001
    assert 0.2 < mixer.mix([quiet, quiet])[0, 0] < 0.25
    assert (mixer.mix([quiet, quiet]) == 0.5).all()
