# PaddleSpeech's U2 Conformer at its AISHELL size, from scratch or from model.pretrained.
task: asr
data:
  speeds: [0.9, 1.0, 1.1]
  spec_augment: {freq_width: 30}
  batch_seconds: 200
model: {name: u2, width: 256, heads: 4, layers: 12, decoder_layers: 6, feed_forward: 2048, kernel: 15}
optimizer: {name: adam, lr: 2e-3, clip_norm: 5}
schedule: {name: noam, warmup: 25000 steps}
train: {log_every: 100 steps}
checkpoint: {every: 15 minutes, keep_best: 10}
# PaddleSpeech's own command decodes like this, with its ctc_weight of 0.5.
decode: {method: rescore, beam_size: 10, attention_weight: 0.6667, segment_seconds: 30}
