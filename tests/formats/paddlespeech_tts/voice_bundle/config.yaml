task: tts
seed: 0
data:
  language: null
  corpus: null
  corpus_dir: null
  corpus_url: null
  train: /tmp/runvoice/train.jsonl
  dev: /tmp/runvoice/dev.jsonl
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
  text: english
  lexicon: null
  phone_set: paddlespeech
model:
  name: fastspeech2
  width: 12
  heads: 2
  dropout: 0.2
  pretrained: voice.zip
  encoder_layers: 1
  decoder_layers: 1
  feed_forward: 48
  kernel: 3
  predictor_width: 256
  reduction: 1
  paddlespeech:
    decoder_feed_forward: 48
    duration:
      layers: 2
      width: 8
      kernel: 3
      dropout: 0.1
    pitch:
      layers: 5
      width: 8
      kernel: 5
      dropout: 0.5
      embedding_kernel: 1
      embedding_dropout: 0.0
      stop_gradient: true
    energy:
      layers: 2
      width: 8
      kernel: 3
      dropout: 0.5
      embedding_kernel: 1
      embedding_dropout: 0.0
      stop_gradient: false
    postnet:
      layers: 5
      width: 8
      kernel: 5
      dropout: 0.5
    speaker_width: 4
    speaker_mode: concat
optimizer:
  name: adamw
  lr: 1.0e-30
  clip_norm: 1.0
  weight_decay: 0.01
  betas: [0.9, 0.98]
  epsilon: 1.0e-08
schedule:
  name: constant
  warmup: 0 steps
  total: 1 step
train:
  stop: 1 step
  microbatches: 2
  freeze: [postnet]
  lora: null
  recompute: false
  score_untuned: [dev, test]
  precision: fp32
  device: auto
  deterministic: false
  log_every: 1 step
  validate_every: 1000 steps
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
  keep_best: 3
  keep_every: null
  metric: dev/mcd
  mode: min
  on_error: false
  pdz: false
  mirror: null
  mirror_timeout: 90 seconds
