task: asr
seed: 0
data:
  language: null
  corpus: null
  corpus_dir: null
  corpus_url: null
  train: /data/train.jsonl
  dev: /data/dev.jsonl
  test: null
  encoding: null
  columns: null
  time_unit: null
  audio_dir: null
  reading: 2
  normalise: []
  sample_rate: 16000
  batch_seconds: 12.0
  max_seconds: 60
  max_dropped: 0.05
  cache: null
  workers: null
  mel_bins: 24
  speeds: [1.0]
  subtract_mean: false
  distortion:
    noise: 0
    noise_db: [27, 51]
    contrast: 0
    swell_db: 0
  spec_augment: null
  tokens: words
  vocabulary_size: 5000
  extend_tokens: true
model:
  pretrained: null
  name: u2
  width: 32
  heads: 2
  dropout: 0.0
  layers: 1
  decoder_layers: 1
  feed_forward: 32
  kernel: 9
  ctc_weight: 1.0
  label_smoothing: 0.1
  planes: 8
  conv_norm: layer_norm
  causal: true
  dynamic_chunks: true
  dynamic_left_chunks: false
  decoder_heads: null
  decoder_feed_forward: 4
  reverse_layers: 0
  reverse_weight: 0.3
optimizer:
  name: adamw
  lr: 0.008
  clip_norm: 5.0
  weight_decay: 0.05
  betas: [0.9, 0.98]
  epsilon: 1.0e-08
schedule:
  name: warmup_cosine
  warmup: 30 steps
  total: 900 steps
  floor: 0.01
train:
  stop: 20 epochs
  microbatches: 1
  freeze: []
  lora: null
  recompute: false
  score_untuned: [dev, test]
  precision: fp32
  device: auto
  deterministic: false
  log_every: 200 steps
  validate_every: 10 epochs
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
  every: 10 epochs
  keep_latest: 3
  keep_best: 3
  keep_every: null
  metric: dev/wer
  mode: min
  on_error: false
  pdz: false
  mirror: null
  mirror_timeout: 90 seconds
decode:
  segment_seconds: 8.0
  silence_guard: true
  method: greedy
  beam_size: 16
  words: null
  lm: null
  lm_order: 3
  lm_weight: 0.5
  word_bonus: 0.0
  unknown_weight: 2.0
  hotwords: null
  hotword_bonus: 1.0
  attention_weight: 0.3
  chunk_size: null
  left_chunks: null
