# The full-size Conformer: 12 blocks of width 256 and a 6-block decoder. For GPUs.
task: asr
data:
  speeds: [0.9, 1.0, 1.1]
  spec_augment: {freq_width: 27}
  batch_seconds: 200
model:
  name: conformer
  width: 256
  heads: 4
  layers: 12
  decoder_layers: 6
  feed_forward: 2048
  kernel: 15
  intermediate_ctc: 0.3
optimizer: {name: muon, lr: 2e-3, clip_norm: 5}
schedule: {name: noam, warmup: 25000 steps}
# A step is 8 microbatches on any number of devices.
train: {microbatches: 8, log_every: 100 steps}
checkpoint: {every: 15 minutes, keep_best: 10}
decode: {method: rescore, beam_size: 10, segment_seconds: 30}
