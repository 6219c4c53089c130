task: asr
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
  mel_bins: 12
  speeds: [1.0]
  spec_augment:
    freq_masks: 2
    freq_width: 6
    time_masks: 2
    time_width: 20
    time_share: 0.1
  tokens: sentencepiece
  vocabulary_size: 30
model:
  name: conformer
  width: 8
  heads: 2
  dropout: 0.1
  subsampling: 4
  layers: 1
  decoder_layers: 1
  feed_forward: 8
  kernel: 3
  ctc_weight: 0.7
  label_smoothing: 0.1
optimizer:
  name: adamw
  lr: 0.003
  clip_norm: 5.0
  weight_decay: 0.05
  betas: [0.9, 0.98]
  epsilon: 1.0e-08
schedule:
  name: warmup_cosine
  warmup: 150 steps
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
  metric: dev/wer
  mode: min
  on_error: false
  pdz: false
decode:
  method: rescore
  beam_size: 3
  words: null
  lm: train
  lm_order: 3
  lm_weight: 0.5
  word_bonus: 3.0
  attention_weight: 0.3
  segment_seconds: 10.0
