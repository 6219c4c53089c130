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
  loudness: -23
model: {name: vits}
optimizer: {name: adamw, lr: 2e-4, betas: [0.8, 0.99], epsilon: 1e-9, clip_norm: 1000, weight_decay: 0}
schedule: {name: warmup_cosine, warmup: 30 steps}
train: {stop: 2000 steps, log_every: 25 steps, validate_every: 500 steps}
checkpoint: {every: 5 minutes, keep_best: 0}
