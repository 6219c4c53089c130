# A transducer small enough for a CPU.
task: asr
data:
  tokens: sentencepiece
  vocabulary_size: 128
  speeds: [0.9, 1.0, 1.1]
  spec_augment: {freq_width: 10, time_width: 20}
  batch_seconds: 32
model:
  name: transducer
  width: 96
  heads: 2
  layers: 4
  feed_forward: 192
  planes: 32
  predictor_width: 96
  ctc_weight: 0.5
optimizer: {name: muon, lr: 4e-3, weight_decay: 0.05}
schedule: {name: warmup_cosine, warmup: 150 steps}
decode: {beam_size: 8, segment_seconds: 10}
