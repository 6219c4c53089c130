# Fine-tunes whisper-tiny on CMU AN4.
extends: asr/whisper
data:
  corpus: an4
  normalise: [lower, punctuation]
  batch_seconds: 32
model: {language: en}
optimizer: {lr: 1e-4}
train: {stop: 3 epochs, score_untuned: [dev]}
