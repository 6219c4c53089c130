from . import conformer

RECIPE = """\
extends: asr/u2_small
data: {mel_bins: 20, speeds: [1.0]}
model: {width: 32, layers: 1, feed_forward: 32, kernel: 5, dropout: 0, label_smoothing: 0.01}
decode: {beam_size: 3}
"""
STEPS, LEARNING_RATE = 90, 1e-2
TERMS, judge = {"loss", "ctc", "attention"}, conformer.judge
