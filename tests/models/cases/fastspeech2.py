import numpy as np
import pytest

from paddlespeech_ckpt.audio.cepstral import mel_cepstral_distortion

RECIPE = """\
extends: tts/fastspeech2_small
data: {mel_bins: 20, n_fft: 640, hop_length: 320}
model: {width: 32, encoder_layers: 1, decoder_layers: 1, feed_forward: 32, predictor_width: 16,
  reduction: 2}
"""
STEPS, LEARNING_RATE = 80, 1e-2
TERMS = {"loss", "mel", "duration", "pitch", "energy", "alignment"}


def judge(task, network, batch):
    """From the text alone, it speaks about as long as the recording, and sounds like it."""
    for generated, real in task.generate(network, batch):
        assert len(generated) == pytest.approx(len(real), rel=0.2)
        monotone = np.broadcast_to(real.mean(axis=0), real.shape)
        distortion = mel_cepstral_distortion(generated, real)
        assert distortion < 0.7 * mel_cepstral_distortion(monotone, real)
