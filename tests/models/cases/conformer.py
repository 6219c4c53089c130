import math

from . import deepspeech2

RECIPE = """\
extends: asr/conformer_small
data: {mel_bins: 20, speeds: [1.0]}
model: {width: 32, layers: 1, feed_forward: 32, kernel: 5, dropout: 0, label_smoothing: 0.01}
decode: {beam_size: 3}
"""
STEPS, LEARNING_RATE = 70, 1e-2
TERMS = {"loss", "ctc", "attention", "intermediate_ctc"}


def judge(task, network, batch):
    deepspeech2.judge(task, network, batch)

    # The attention decoder alone gives each recording's own text more than half the probability.
    audio = network.encode(batch["features"], batch["features_lengths"])[:2]
    costs = network.decoder(*audio, batch["tokens"], batch["tokens_lengths"])
    assert all(0 < cost < math.log(2) for cost in costs.tolist())
