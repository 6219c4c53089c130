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
  batch_seconds: 40.0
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
  speeds: [0.9, 1.0, 1.1]
  spec_augment:
    freq_masks: 2
    freq_width: 10
    time_masks: 2
    time_width: 10
    time_share: 0.1
    freq_warp: 0
    time_warp: 0
  joined_share: 0.5
model:
  pretrained: whisper_sample
  revision: null
  name: whisper
  language: null
  window: short
  dropout: 0
optimizer:
  name: adamw
  lr: 3.0e-05
  groups: []
  clip_norm: 1.0
  weight_decay: 0.01
  betas: [0.9, 0.98]
  epsilon: 1.0e-08
schedule:
  name: warmup_cosine
  warmup: 20 steps
  total: null
  floor: 0.01
  decay_from: 0
train:
  stop: 6 epochs
  microbatches: null
  freeze: [decoder.embedding]
  lora: null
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
  keep_best: 3
  keep_every: null
  metric: dev/wer
  mode: null
  on_error: false
  pdz: false
  mirror: null
  mirror_timeout: 90 seconds
decode:
  segment_seconds: 30
  silence_guard: true
  hotwords: null
  method: greedy
  beam_size: 5
  batch_size: 16
  language: null
  prompt: null
  hotword_bonus: 3.0
  window: auto
  loop_guard: true
