task: vocoder
seed: 0
data:
  corpus: null
  corpus_dir: null
  corpus_url: null
  train: /tmp/corpus/train.jsonl
  dev: /tmp/corpus/dev.jsonl
  test: /tmp/corpus/test.jsonl
  encoding: null
  sample_rate: 4000
  batch_seconds: 0.4
  max_seconds: 60
  max_dropped: 0.05
  cache: null
  workers: null
  n_fft: 128
  hop_length: 64
  mel_bins: 8
  fmin: 0
  fmax: null
  crop_seconds: 0.2
model:
  name: vocos
  width: 4
  feed_forward: 4
  layers: 1
  discriminator:
    periods: [3]
    period_channels: [2]
    resolutions: [64]
    resolution_channels: 2
optimizer:
  name: adamw
  lr: 0.01
  clip_norm: 100.0
  weight_decay: 0.01
  betas: [0.8, 0.99]
  epsilon: 1.0e-08
schedule:
  name: warmup_cosine
  warmup: 1 step
  total: 8 steps
  floor: 0.01
train:
  stop: 2 steps
  microbatches: 1
  freeze: []
  precision: fp32
  device: cpu
  deterministic: false
  log_every: 1 step
  validate_every: 500 steps
  patience: null
  ema: null
  max_skipped: 20
  time_limit: null
  hang_timeout: 30 minutes
  startup_timeout: 10 minutes
checkpoint:
  every: 500 steps
  keep_latest: 1
  keep_best: 0
  keep_every: null
  metric: dev/mel_distance
  mode: min
  on_error: false
  pdz: false
gan:
  warmup_steps: 1
  mel_weight: 45
  feature_weight: 2
