# FastSpeech2 at 16 kHz, small enough for a CPU.
task: tts
data: {batch_seconds: 12}
model:
  name: fastspeech2
  width: 128
  heads: 2
  encoder_layers: 2
  decoder_layers: 3
  feed_forward: 256
  predictor_width: 48
  reduction: 3
  dropout: 0.0
optimizer: {name: adamw, lr: 2e-3, clip_norm: 1}
schedule: {name: warmup_cosine, warmup: 50 steps}
