# A Conformer on CMU AN4. Its 38 minutes of speech need whole words and much augmentation.
extends: asr/conformer_small
data:
  corpus: an4
  tokens: words
  mel_bins: 80
  subtract_mean: true
  speeds: [0.9, 1.0, 1.1, 1.2]
  distortion: {noise: 0.7, contrast: 0.2, swell_db: 3}
  spec_augment: {freq_width: 10, time_masks: 3, time_width: 8, freq_warp: 0.15, time_warp: 0.35}
model: {planes: 16, layers: 4, kernel: 15, dropout: 0.15, ctc_weight: 0.8}
# With a high rate the best checkpoints differ, and their average is much better than any one of them.
optimizer: {lr: 6e-3, weight_decay: 0.2}
schedule: {warmup: 100 steps, floor: 0.1}
train: {stop: 14 minutes, validate_every: 2 epochs}
checkpoint: {every: 2 epochs, keep_best: 10}
decode: {lm: train, lm_weight: 0.3, word_bonus: 1.5}
