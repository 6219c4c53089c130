import numpy as np
import pytest

RECIPE = """\
extends: tts/vits_small
data: {sample_rate: 4000, mel_bins: 16, n_fft: 128, hop_length: 64}
model:
  {width: 16, latent_width: 8, encoder_layers: 1, feed_forward: 16, flow_couplings: 1,
   flow_layers: 1, posterior_layers: 1, segment_frames: 40, discriminator: null, noise_scale: 0,
   decoder: {channels: 32, upsample_scales: [8, 8], block_kernels: [3], block_dilations: [[1]]}}
"""
STEPS, LEARNING_RATE = 50, 1e-2
TERMS = {"loss", "mel", "kl", "duration"}


def judge(task, network, batch):
    """From the text alone, it speaks about as long as the recording, and with its spectrum."""
    generated, real = map(np.concatenate, zip(*task.generate(network, batch), strict=True))
    assert len(generated) == pytest.approx(len(real), rel=0.3)
    assert np.abs(generated.mean(axis=0) - real.mean(axis=0)).mean() < 0.9
