# Tunes all of whisper-large-v3 on accelerators. docs/guides/large-models.md says what it needs.
# No result has been measured. With train.lora, raise optimizer.lr to about 3e-4.
extends: asr/whisper
data: {speeds: [1.0], batch_seconds: 120}
model: {pretrained: openai/whisper-large-v3}
optimizer: {lr: 1e-5}
schedule: {warmup: 200 steps}
train:
  stop: 3 epochs
  microbatches: 8
  freeze: []
  precision: bf16
  recompute: true
  shard: true
checkpoint: {keep_best: 2}
