# The full-size HiFi-GAN (V1), at 22.05 kHz like tts/fastspeech2. For GPUs.
# With model.pretrained, the features and the sizes are those of the pretrained model.
task: vocoder
data: {sample_rate: 22050, n_fft: 1024, hop_length: 256, crop_seconds: 0.37, batch_seconds: 0.75}
model: {name: hifigan}
optimizer: {name: adamw, lr: 2e-4, betas: [0.8, 0.99], clip_norm: 1000}
schedule: {name: warmup_cosine, warmup: 100 steps}
# A step is 8 microbatches of 2 crops on any number of devices.
train: {stop: 1000000 steps, microbatches: 8, log_every: 100 steps, validate_every: 5000 steps}
# The adversarial losses trade some mel distance for naturalness, so the last model is the one.
checkpoint: {every: 15 minutes, keep_best: 0}
