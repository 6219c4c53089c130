# A streaming U2 small enough for a CPU.
task: asr
data:
  speeds: [0.9, 1.0, 1.1]
  spec_augment: {time_width: 20}
  batch_seconds: 32
model:
  name: u2
  width: 96
  planes: 16
  heads: 2
  layers: 3
  decoder_layers: 1
  feed_forward: 192
  conv_norm: layer_norm
  causal: true
  dynamic_chunks: true
  ctc_weight: 0.8
optimizer: {name: adamw, lr: 3e-3, weight_decay: 0.05}
schedule: {name: warmup_cosine, warmup: 150 steps}
decode: {method: rescore, attention_weight: 0.3, segment_seconds: 10}
