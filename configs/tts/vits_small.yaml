# VITS at 16 kHz with light discriminators, small enough for a CPU. It trains from scratch.
task: tts
data: {batch_seconds: 12}
model:
  name: vits
  width: 64
  latent_width: 32
  encoder_layers: 2
  feed_forward: 128
  dropout: 0.0
  duration_couplings: 2
  duration_dropout: 0.0
  flow_couplings: 2
  flow_layers: 2
  posterior_layers: 4
  segment_frames: 16
  decoder: {channels: 64, block_kernels: [3, 7], block_dilations: [[1, 2], [3, 12]]}
  discriminator: {scale_channels: [8, 16, 32], periods: [2, 3], period_channels: [4, 16, 32, 32]}
optimizer: {name: adamw, lr: 1e-3, betas: [0.8, 0.99], clip_norm: 1000}
schedule: {name: warmup_cosine, warmup: 50 steps}
train: {log_every: 50 steps, validate_every: 500 steps}
# The adversarial losses trade some mel distance for naturalness, so the last model is the one.
checkpoint: {every: 500 steps, keep_best: 0}
