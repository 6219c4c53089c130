task: vocoder
seed: 0
data:
  language: null
  corpus: null
  corpus_dir: null
  corpus_url: null
  train: /tmp/runvocoder/train.jsonl
  dev: /tmp/runvocoder/dev.jsonl
  test: null
  encoding: null
  columns: null
  time_unit: null
  audio_dir: null
  reading: 2
  normalise: []
  sample_rate: 8000
  batch_seconds: 3.0
  max_seconds: 60
  max_dropped: 0.05
  noise:
    folder: null
    share: 0.5
    snr_db: [5, 20]
  reverb:
    folder: null
    share: 0.3
  features: auto
  read_timeout: 10 minutes
  cache: null
  workers: null
  n_fft: 512
  hop_length: 120
  mel_bins: 16
  fmin: 80.0
  fmax: 3800.0
  mel_style: paddlespeech
  win_length: 400
  crop_seconds: 0.37
model:
  pretrained: vocoder.zip
  name: hifigan
  channels: 16
  kernel: 7
  upsample_scales: [8, 5, 3]
  block_kernels: [3]
  block_dilations: [[1, 3]]
  second_convolution: true
  discriminator:
    scales: 1
    scale_channels: 16
    max_scale_channels: 32
    scale_strides: [4]
    periods: [3]
    period_channels: 4
    max_period_channels: 16
    period_strides: [3, 3, 1]
optimizer:
  name: adamw
  lr: 1.0e-30
  clip_norm: 1000.0
  weight_decay: 0.01
  betas: [0.8, 0.99]
  epsilon: 1.0e-08
schedule:
  name: constant
  warmup: 0 steps
  total: 1 step
train:
  stop: 1 step
  microbatches: 2
  freeze: []
  lora: null
  recompute: false
  score_untuned: [dev, test]
  precision: fp32
  device: auto
  deterministic: false
  log_every: 1 step
  validate_every: 5000 steps
  patience: null
  ema: null
  max_skipped: 20
  max_loss_ratio: 10
  max_rollbacks: 0
  rollback_factor: 0.5
  time_limit: null
  hang_timeout: 30 minutes
  startup_timeout: 10 minutes
checkpoint:
  every: 30 minutes
  keep_latest: 3
  keep_best: 0
  keep_every: null
  metric: dev/mel_distance
  mode: min
  on_error: false
  pdz: false
  mirror: null
  mirror_timeout: 90 seconds
gan:
  warmup_steps: 0
  mel_weight: 45
  feature_weight: 2
