task: tts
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
  batch_seconds: 3.4
  max_seconds: 60
  max_dropped: 0.05
  cache: null
  workers: null
  n_fft: 640
  hop_length: 320
  mel_bins: 12
  fmin: 0
  fmax: null
  text: characters
  lexicon: null
model:
  name: fastspeech2
  width: 8
  heads: 2
  dropout: 0.1
  encoder_layers: 1
  decoder_layers: 1
  feed_forward: 8
  kernel: 3
  predictor_width: 4
  reduction: 3
optimizer:
  name: adamw
  lr: 0.002
  clip_norm: 1.0
  weight_decay: 0.01
  betas: [0.9, 0.98]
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
  validate_every: 1 epoch
  patience: null
  ema: null
  max_skipped: 20
  time_limit: null
  hang_timeout: 30 minutes
  startup_timeout: 10 minutes
checkpoint:
  every: 2 steps
  keep_latest: 2
  keep_best: 3
  keep_every: null
  metric: dev/mcd
  mode: min
  on_error: false
  pdz: false
