# HiFi-GAN at 16 kHz with light discriminators, small enough for a CPU.
task: vocoder
data: {batch_seconds: 1.6, crop_seconds: 0.2}
model:
  name: hifigan
  channels: 64
  block_kernels: [3, 7]
  block_dilations: [[1, 2], [3, 12]]
  second_convolution: false
  discriminator:
    scales: 1
    scale_channels: 16
    max_scale_channels: 32
    scale_strides: [4, 4]
    periods: [2, 3]
    period_channels: 4
    max_period_channels: 32
    period_strides: [3, 3, 3]
optimizer: {name: adamw, lr: 2e-3, betas: [0.8, 0.99], clip_norm: 1000}
schedule: {name: warmup_cosine, warmup: 50 steps}
train: {log_every: 50 steps, validate_every: 500 steps}
# The adversarial losses trade some mel distance for naturalness, so the last model is the one.
checkpoint: {every: 500 steps, keep_best: 0}
