# Fine-tunes Parakeet for one epoch on accented English. No result has been measured.
extends: asr/parakeet
data:
  corpus: speechocean762
  normalise: [lower, punctuation]
  batch_seconds: 32
train: {stop: 1 epoch, score_untuned: [dev]}
