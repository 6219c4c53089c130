# Fine-tunes Parakeet on accented English, sized for a CPU. It hears nothing twice, so it needs no augmentation.
extends: asr/parakeet
data:
  corpus: speechocean762
  normalise: [lower, punctuation]
  batch_seconds: 32
  distortion: null
  spec_augment: null
optimizer: {lr: 2e-4}
train:
  stop: 240 steps
  score_untuned: [dev]
  lora: {rank: 32, full: [predictor, projection]}
