task: asr
seed: 0
data:
  language: null
  corpus: null
  corpus_dir: null
  corpus_url: null
  train: null
  dev: null
  test: null
  encoding: null
  columns: null
  time_unit: null
  audio_dir: null
  unicode_form: NFC
  normalise: []
  sample_rate: 16000
  batch_seconds: 16.0
  max_seconds: 30.0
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
  speeds: [1.0]
  distortion:
    noise: 0
    noise_db: [27, 51]
    contrast: 0
    swell_db: 0
  spec_augment:
    freq_masks: 2
    freq_width: 10
    time_masks: 2
    time_width: 10
    time_share: 0.1
    freq_warp: 0
    time_warp: 0
  tokens: auto
  vocabulary_size: 1024
model:
  pretrained: parakeet_sample
  revision: null
  name: parakeet
  dropout: 0
optimizer:
  name: adamw
  lr: 0.0001
  groups: [{layers: ['*.lora_*'], lr: 0.0005}]
  clip_norm: 1.0
  weight_decay: 0.01
  betas: [0.9, 0.98]
  epsilon: 1.0e-08
schedule:
  name: warmup_cosine
  warmup: 10 steps
  total: null
  floor: 0.01
  decay_from: 0
train:
  stop: 3 epochs
  microbatches: null
  freeze: []
  lora:
    rank: 16
    alpha: null
    layers: ['*']
    full: []
  recompute: false
  shard: false
  score_untuned: [dev, test]
  precision: fp32
  device: auto
  deterministic: false
  log_every: 10 steps
  tensorboard: false
  validate_every: 1 epoch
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
  every: 1 epoch
  max_unsaved: 15 minutes
  keep_latest: 1
  keep_best: 1
  keep_every: null
  metric: dev/wer
  mode: null
  on_error: false
  pdz: false
  mirror: null
  mirror_timeout: 90 seconds
decode:
  segment_seconds: 30.0
  silence_guard: true
  hotwords: null
  method: auto
  beam_size: 4
  words: null
  lm: null
  lm_order: 3
  lm_weight: 0.5
  word_bonus: 0.0
  unknown_weight: 2.0
  hotword_bonus: 1.0
  attention_weight: 0.5
