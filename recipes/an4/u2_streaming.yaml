# A streaming U2 on CMU AN4. It cannot subtract an utterance's mean, which a stream does not know.
extends: asr/u2_small
data:
  corpus: an4
  tokens: words
  speeds: [0.9, 1.0, 1.1, 1.2]
  distortion: {noise: 0.7, contrast: 0.2, swell_db: 3}
  spec_augment: {freq_width: 10, time_masks: 3, time_width: 8, freq_warp: 0.15, time_warp: 0.35}
  batch_seconds: 20
model: {dropout: 0.1, dynamic_left_chunks: true}
optimizer: {lr: 2e-3, weight_decay: 0.1}
schedule: {warmup: 300 steps}
train: {stop: 50 epochs, validate_every: 2 epochs}
checkpoint: {every: 2 epochs, keep_best: 5}
decode: {lm: train, lm_weight: 0.3, word_bonus: 1.5}
