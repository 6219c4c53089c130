# VITS at the size of Piper's `medium` voices, at 22.05 kHz.
# With model.pretrained, the sample rate, the phonemes and the sizes are those of that voice.
task: tts
data: {text: espeak, sample_rate: 22050, n_fft: 1024, hop_length: 256, batch_seconds: 20}
model: {name: vits}
optimizer: {name: adamw, lr: 2e-4, betas: [0.8, 0.99], epsilon: 1e-9, clip_norm: 1000}
schedule: {name: warmup_cosine, warmup: 50 steps}
train: {stop: 1000 steps, log_every: 10 steps, validate_every: 250 steps}
checkpoint: {every: 10 minutes, keep_best: 0}
