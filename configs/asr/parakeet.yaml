# Fine-tunes Parakeet on little data, with LoRA. It also suits a CPU.
task: asr
data:
  spec_augment: {time_width: 10}
  batch_seconds: 16
  max_seconds: 30
model: {name: parakeet, pretrained: nvidia/parakeet-tdt-0.6b-v3}
# lr is for the layers over the tokens, which are trained in full. Without LoRA, remove the group.
optimizer: {name: adamw, lr: 1e-4, clip_norm: 1, groups: [{layers: ["*.lora_*"], lr: 5e-4}]}
schedule: {name: warmup_cosine, warmup: 10 steps}
train: {stop: 3 epochs, lora: {rank: 16}}
checkpoint: {keep_latest: 1, keep_best: 1}
decode: {beam_size: 4, segment_seconds: 30}
