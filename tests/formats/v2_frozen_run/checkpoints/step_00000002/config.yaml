task: asr
seed: 0
data:
  language: null
  corpus: sample
  corpus_dir: null
  corpus_url: null
  train: null
  dev: null
  test: null
  encoding: null
  columns: null
  time_unit: null
  audio_dir: null
  reading: 2
  normalise: []
  sample_rate: 16000
  batch_seconds: 3.4
  max_seconds: 60.0
  max_dropped: 0.05
  noise:
    folder: null
    share: 0.5
    snr_db: [5.0, 20.0]
  reverb:
    folder: null
    share: 0.3
  features: auto
  read_timeout: 10 minutes
  cache: null
  workers: null
  mel_bins: 12
  speeds: [1.0]
  subtract_mean: false
  distortion:
    noise: 0.0
    noise_db: [27.0, 51.0]
    contrast: 0.0
    swell_db: 0.0
  spec_augment:
    freq_masks: 2
    freq_width: 6
    time_masks: 2
    time_width: 40
    time_share: 0.1
    freq_warp: 0.0
    time_warp: 0.0
  tokens: characters
  vocabulary_size: 5000
model:
  name: deepspeech2
  subsampling: 3
  planes: null
  channels: 4
  layers: 1
  hidden: 90
  dropout: 0.0
optimizer:
  name: adamw
  lr: 0.003
  groups: []
  clip_norm: 5.0
  weight_decay: 0.01
  betas: [0.9, 0.98]
  epsilon: 1.0e-08
schedule:
  name: warmup_cosine
  warmup: 4 steps
  total: 2 steps
  floor: 0.01
  decay_from: 0
train:
  stop: 2 steps
  microbatches: 2
  freeze: [grus]
  lora: null
  recompute: false
  score_untuned: [dev, test]
  precision: fp32
  device: cpu
  deterministic: false
  log_every: 1 step
  tensorboard: false
  validate_every: 1 epoch
  patience: null
  ema: null
  max_skipped: 20
  max_loss_ratio: 10.0
  max_rollbacks: 0
  rollback_factor: 0.5
  time_limit: null
  hang_timeout: 30 minutes
  startup_timeout: 10 minutes
checkpoint:
  every: 3 steps
  keep_latest: 1
  keep_best: 1
  keep_every: null
  metric: dev/loss
  mode: min
  on_error: false
  pdz: false
  mirror: null
  mirror_timeout: 90 seconds
decode:
  segment_seconds: 20.0
  silence_guard: true
  method: auto
  beam_size: 16
  words: null
  lm: null
  lm_order: 3
  lm_weight: 0.5
  word_bonus: 0.0
  unknown_weight: 2.0
  hotwords: null
  hotword_bonus: 1.0
  attention_weight: 0.5
