# Fine-tunes whisper-tiny on one Russian speaker, whose speed is the same in all sets.
extends: asr/whisper
data:
  corpus: festvox_ru
  normalise: [lower, punctuation]
  speeds: [1.0]
model: {language: ru}
optimizer: {lr: 5e-5}
train: {stop: 3 epochs}
decode: {method: beam}
