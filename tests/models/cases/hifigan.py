import numpy as np

from paddlespeech_ckpt.inference.usable import for_inference

RECIPE = """\
extends: vocoder/hifigan_small
data: {sample_rate: 4000, mel_bins: 16, n_fft: 128, hop_length: 32}
model: {channels: 32, upsample_scales: [8, 4], block_kernels: [3], block_dilations: [[1]]}
gan: {warmup_steps: 1000}
"""
STEPS, LEARNING_RATE = 80, 1e-2
TERMS = {"loss", "mel"}


def judge(task, network, batch):
    """NumPy's log mel of the samples is much closer to the input than any steady sound is."""
    vocoder = for_inference(task, network)
    for padded, length in zip(batch["mel"].numpy(), batch["mel_lengths"].tolist(), strict=True):
        log_mel = padded[:length]
        steady = np.abs(np.median(log_mel, axis=0) - log_mel).mean()
        assert np.abs(vocoder.mel(vocoder(log_mel)) - log_mel).mean() < 0.6 * steady
