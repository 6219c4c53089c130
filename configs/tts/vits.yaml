# VITS at the size of Piper's `medium` voices, at 22.05 kHz.
# With model.pretrained, the sample rate, the phonemes and the sizes are those of that voice.
# The steps suit tuning on ten to twenty minutes of speech. For training from scratch, see ljspeech/vits.
task: tts
data:
  text: espeak
  sample_rate: 22050
  n_fft: 1024
  hop_length: 256
  batch_seconds: 12
  trim_silence: true
  loudness: -20
model:
  name: vits
  noise_scale: 0.333
  duration_noise_scale: 0
  tuning:
    encoder_steps: 200
    encoder_rate_factor: 2.5
    noise_factor: 0.5
    peak_weight: 150
    envelope_weight: 0.5
    hum_weight: 45
    prior_weight: 0.25
    train_flow_biases: true
optimizer:
  name: muon
  lr: 3e-4
  groups:
    - {layers: [posterior_encoder], lr: 1.2e-3}
    - {layers: ["flow.*.bias"], lr: 3e-3}
  momentum: 0.9
  betas: [0.8, 0.99]
  epsilon: 1e-9
  clip_norm: 1000
  weight_decay: 0
schedule: {name: warmup_cosine, warmup: 30 steps}
train: {stop: 1400 steps, log_every: 25 steps, validate_every: 700 steps}
checkpoint: {every: 5 minutes, keep_best: 0}
