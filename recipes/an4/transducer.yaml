# A transducer on CMU AN4, with the words and the augmentation of an4/conformer.
extends: asr/transducer_small
data:
  corpus: an4
  tokens: words
  speeds: [0.9, 1.0, 1.1, 1.2]
  distortion: {noise: 0.7, contrast: 0.2, swell_db: 3}
  spec_augment: {time_masks: 3, time_width: 8, freq_warp: 0.15, time_warp: 0.35}
# A wider predictor learns the training texts by heart.
model: {subsampling: 4, planes: 16, kernel: 15, predictor_width: 48, dropout: 0.15}
optimizer: {weight_decay: 0.2}
train: {stop: 80 epochs, validate_every: 2 epochs}
checkpoint: {every: 2 epochs, keep_best: 10}
decode: {method: beam, word_bonus: 1}
