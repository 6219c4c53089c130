# VITS on LJSpeech from scratch, at the size of its paper and of Piper's `high` voices. For GPUs.
# No result has been measured.
task: tts
data:
  corpus: ljspeech
  text: espeak
  language: en
  sample_rate: 22050
  n_fft: 1024
  hop_length: 256
  batch_seconds: 220
model:
  name: vits
  decoder:
    channels: 512
    upsample_scales: [8, 8, 2, 2]
    block_kernels: [3, 7, 11]
    block_dilations: [[1, 3, 5], [1, 3, 5], [1, 3, 5]]
    second_convolution: true
optimizer: {name: adamw, lr: 2e-4, betas: [0.8, 0.99], epsilon: 1e-9, clip_norm: 1000}
schedule: {name: step, every: 1 epoch, gamma: 0.999875}
# A step is 8 microbatches on any number of devices: about 256 utterances.
train: {stop: 800000 steps, microbatches: 8, log_every: 100 steps, validate_every: 5000 steps}
# The adversarial losses trade some mel distance for naturalness, so the last model is the one.
checkpoint: {every: 15 minutes, keep_best: 0}
