task: tts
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
  batch_seconds: 6.0
  max_seconds: 60
  max_dropped: 0.05
  cache: null
  workers: null
  n_fft: 128
  hop_length: 64
  mel_bins: 8
  fmin: 0
  fmax: null
  text: characters
  lexicon: null
model:
  name: fastspeech2
  width: 4
  heads: 2
  dropout: 0.0
  encoder_layers: 1
  decoder_layers: 1
  feed_forward: 4
  kernel: 3
  predictor_width: 4
  reduction: 3
optimizer:
  name: adamw
  lr: 0.01
  clip_norm: 1.0
  weight_decay: 0.01
  betas: [0.9, 0.98]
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
  validate_every: 1 epoch
  patience: null
  ema: null
  max_skipped: 20
  time_limit: null
  hang_timeout: 30 minutes
  startup_timeout: 10 minutes
checkpoint:
  every: 1 epoch
  keep_latest: 1
  keep_best: 0
  keep_every: null
  metric: dev/mcd
  mode: min
  on_error: false
  pdz: false
