import numpy as np

from paddlespeech_ckpt.inference.usable import for_inference

# The adversarial terms pull against each other, so `test_learns.py` trains them side by side.
RECIPE = """\
extends: vocoder/vocos_small
data: {sample_rate: 4000, mel_bins: 16, n_fft: 128, hop_length: 32}
model: {width: 32, feed_forward: 32, layers: 1, discriminator:
  {periods: [3], period_channels: [4], resolutions: [64], resolution_channels: 2}}
gan: {warmup_steps: 1000}
"""
STEPS, LEARNING_RATE = 60, 1e-2
TERMS = {"loss", "mel"}


def judge(task, network, batch):
    """NumPy's log mel of the generated samples is close to the one that they were made from."""
    vocoder = for_inference(task, network)
    for padded, length in zip(batch["mel"].numpy(), batch["mel_lengths"].tolist(), strict=True):
        log_mel = padded[:length]
        assert np.abs(vocoder.mel(vocoder(log_mel)) - log_mel).mean() < 0.3
