task: tts
seed: 0
data:
  language: null
  corpus: null
  corpus_dir: null
  corpus_url: null
  train: /tmp/corpus/voice.jsonl
  dev: /tmp/corpus/voice_dev.jsonl
  test: null
  encoding: null
  columns: null
  time_unit: null
  audio_dir: null
  reading: 2
  normalise: []
  sample_rate: 16000
  batch_seconds: 2.0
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
  n_fft: 128
  hop_length: 32
  mel_bins: 80
  fmin: 0
  fmax: null
  mel_style: standard
  win_length: null
  trim_silence: true
  loudness: -23.0
  text: espeak
  lexicon: null
  phone_set: standard
  espeak_voice: en-us
  spaces: true
model:
  name: vits
  width: 4
  heads: 2
  dropout: 0.1
  pretrained: /tmp/corpus/model.onnx
  revision: null
  noise_scale: 0.0
  duration_noise_scale: 0.0
  length_scale: 1.0
  latent_width: 4
  encoder_layers: 1
  feed_forward: 8
  kernel: 3
  duration_couplings: 4
  duration_dropout: 0.5
  flow_couplings: 4
  flow_layers: 4
  posterior_layers: 16
  posterior_width: null
  speaker_width: 2
  segment_frames: 32
  kl_weight: 1
  duration_weight: 1
  decoder:
    channels: 16
    kernel: 7
    upsample_scales: [8, 4]
    block_kernels: [3, 5]
    block_dilations: [[1, 2], [2, 3]]
    second_convolution: false
  discriminator:
    scale_channels: [16, 64, 256, 1024, 1024]
    periods: [2, 3, 5, 7, 11]
    period_channels: [32, 128, 512, 1024, 1024]
  tuning:
    encoder_steps: 1
    encoder_rate_factor: 10
    encoder_layers: 1
    encoder_width: 4
    frozen: [text_encoder, flow]
    use_discriminators: false
optimizer:
  name: adamw
  lr: 0.0002
  groups: []
  clip_norm: 1000.0
  weight_decay: 0.0
  betas: [0.8, 0.99]
  epsilon: 1.0e-09
schedule:
  name: warmup_cosine
  warmup: 1 step
  total: 2 steps
  floor: 0.01
  decay_from: 0
train:
  stop: 2 steps
  microbatches: 1
  freeze: []
  lora: null
  recompute: false
  score_untuned: []
  precision: fp32
  device: cpu
  deterministic: false
  log_every: 25 steps
  tensorboard: false
  validate_every: 500 steps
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
  every: 5 minutes
  keep_latest: 3
  keep_best: 0
  keep_every: null
  metric: dev/mcd
  mode: min
  on_error: false
  pdz: false
  mirror: null
  mirror_timeout: 90 seconds
judge:
  recogniser: null
  vocoder: null
gan:
  warmup_steps: 0
  mel_weight: 45
  feature_weight: 2
