task: vocoder
seed: 0
data:
  corpus: sample
  corpus_dir: null
  corpus_url: null
  train: null
  dev: null
  test: null
  encoding: null
  sample_rate: 16000
  batch_seconds: 0.2
  max_seconds: 60
  max_dropped: 0.05
  cache: null
  workers: null
  n_fft: 640
  hop_length: 320
  mel_bins: 12
  fmin: 0
  fmax: null
  crop_seconds: 0.1
model:
  name: vocos
  width: 8
  feed_forward: 8
  layers: 1
  discriminator:
    periods: [3]
    period_channels: [2]
    resolutions: [64]
    resolution_channels: 2
optimizer:
  name: adamw
  lr: 0.002
  clip_norm: 100.0
  weight_decay: 0.01
  betas: [0.8, 0.99]
  epsilon: 1.0e-08
schedule:
  name: warmup_cosine
  warmup: 50 steps
  total: 2 steps
  floor: 0.01
train:
  stop: 2 steps
  microbatches: 2
  freeze: []
  precision: fp32
  device: cpu
  deterministic: false
  log_every: 2 steps
  validate_every: 500 steps
  patience: null
  ema: null
  max_skipped: 20
  time_limit: null
  hang_timeout: 30 minutes
  startup_timeout: 10 minutes
checkpoint:
  every: 2 steps
  keep_latest: 2
  keep_best: 0
  keep_every: null
  metric: dev/mel_distance
  mode: min
  on_error: false
  pdz: false
gan:
  warmup_steps: 3
  mel_weight: 45
  feature_weight: 2
