# A Conformer from scratch on accented English, in half an hour of one core.
# Half of the speakers are children, so its front end and its augmentation shift along the frequencies.
extends: asr/conformer_small
data:
  corpus: speechocean762
  normalise: [lower, punctuation]
  subtract_mean: true
  spec_augment: {freq_warp: 0.1, time_warp: 0.2, time_width: 15}
model: {planes: 32, layers: 4, kernel: 15}
optimizer: {weight_decay: 0.1}
train: {stop: 30 minutes, log_every: 100 steps}
checkpoint: {metric: dev/cer, keep_best: 5}
