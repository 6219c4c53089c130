from .deepspeech2 import judge

__all__ = ["LEARNING_RATE", "RECIPE", "STEPS", "TERMS", "judge"]

RECIPE = """\
extends: asr/transducer_small
data: {mel_bins: 20, speeds: [1.0], tokens: words}
model: {width: 32, layers: 1, feed_forward: 32, planes: 8, predictor_width: 32, dropout: 0}
decode: {method: beam}
"""
STEPS, LEARNING_RATE = 60, 1e-2
TERMS = {"loss", "transducer", "ctc"}
