# Fine-tunes whisper-tiny for one epoch on accented English, half of it spoken by children.
extends: asr/whisper
data:
  corpus: speechocean762
  normalise: [lower, punctuation]
model: {language: en}
train: {stop: 1 epoch, score_untuned: [dev]}
