# The full-size Vocos, at 22.05 kHz. For GPUs.
task: vocoder
data: {sample_rate: 22050, n_fft: 1024, hop_length: 256, crop_seconds: 0.75, batch_seconds: 1.5}
model: {name: vocos}
gan: {warmup_steps: 10000}
optimizer: {name: adamw, lr: 5e-4, betas: [0.8, 0.9], clip_norm: 100}
schedule: {name: warmup_cosine, warmup: 500 steps}
# A step is 8 microbatches of 2 crops on any number of devices.
train: {stop: 1000000 steps, microbatches: 8, log_every: 100 steps, validate_every: 5000 steps}
# The adversarial phase trades some mel distance for naturalness, so the last model is the one.
checkpoint: {every: 15 minutes, keep_best: 0}
