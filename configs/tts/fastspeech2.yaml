# The full-size FastSpeech2, at 22.05 kHz. For GPUs.
task: tts
data: {sample_rate: 22050, n_fft: 1024, hop_length: 256, batch_seconds: 56}
model: {name: fastspeech2, width: 384, heads: 2, feed_forward: 1536, dropout: 0.2}
optimizer: {name: adamw, lr: 1e-3, clip_norm: 1}
schedule: {name: warmup_cosine, warmup: 4000 steps}
# A step is 8 microbatches on any number of devices: about 64 of LJSpeech's utterances.
train: {stop: 100000 steps, microbatches: 8, log_every: 100 steps, validate_every: 1000 steps}
checkpoint: {every: 15 minutes}
