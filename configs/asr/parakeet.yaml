# Fine-tunes Parakeet on little data, with LoRA. It also suits a CPU.
task: asr
data:
  batch_seconds: 24
  max_seconds: 30
  spec_augment: {time_width: 10}
model: {name: parakeet, pretrained: nvidia/parakeet-tdt-0.6b-v3}
optimizer: {name: adamw, lr: 1e-3, clip_norm: 1}
schedule: {name: warmup_cosine, warmup: 10 steps}
train: {stop: 3 epochs, lora: {rank: 16}}
checkpoint: {keep_latest: 1, keep_best: 1}
decode: {beam_size: 4, segment_seconds: 30}
