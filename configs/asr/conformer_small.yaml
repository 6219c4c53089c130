# A Conformer small enough for a CPU.
task: asr
data:
  mel_bins: 40
  speeds: [0.9, 1.0, 1.1]
  spec_augment: {freq_width: 6, time_width: 20}
  batch_seconds: 32
model:
  name: conformer
  width: 96
  heads: 2
  layers: 3
  decoder_layers: 1
  feed_forward: 192
  kernel: 9
  ctc_weight: 0.7
  intermediate_ctc: 0.3
optimizer: {name: muon, lr: 4e-3, weight_decay: 0.05}
schedule: {name: warmup_cosine, warmup: 150 steps}
decode: {method: rescore, attention_weight: 0.3, segment_seconds: 10}
