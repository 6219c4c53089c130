# Vocos at 16 kHz with light discriminators, small enough for a CPU.
task: vocoder
data: {batch_seconds: 3.2, crop_seconds: 0.4}
model:
  name: vocos
  width: 128
  feed_forward: 320
  layers: 4
  discriminator:
    periods: [2, 3, 5]
    period_channels: [4, 16, 32]
    resolutions: [256, 1024]
    resolution_channels: 8
optimizer: {name: adamw, lr: 2e-3, betas: [0.8, 0.99], clip_norm: 100}
schedule: {name: warmup_cosine, warmup: 50 steps}
train: {log_every: 50 steps, validate_every: 500 steps}
# The adversarial phase trades some mel distance for naturalness, so the last model is the one.
checkpoint: {every: 500 steps, keep_best: 0}
