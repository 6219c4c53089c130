# The full-size transducer: a FastConformer of 16 blocks of width 512, with subwords. For GPUs.
task: asr
data:
  tokens: sentencepiece
  vocabulary_size: 1024
  speeds: [0.9, 1.0, 1.1]
  spec_augment: {freq_width: 27, time_masks: 10, time_share: 0.05}
  batch_seconds: 200
model: {name: transducer, head: tdt, width: 512, heads: 8, layers: 16, feed_forward: 2048}
optimizer: {name: muon, lr: 1.5e-3, weight_decay: 1e-3}
schedule: {name: warmup_cosine, warmup: 15000 steps}
# A step is 8 microbatches on any number of devices.
train: {microbatches: 8, log_every: 100 steps}
checkpoint: {every: 15 minutes, keep_best: 10}
decode: {beam_size: 4, segment_seconds: 30}
