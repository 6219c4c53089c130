# DeepSpeech2 with 0.35M parameters: minutes on a CPU, for up to a few hours of speech.
task: asr
data:
  mel_bins: 40
  speeds: [0.9, 1.0, 1.1]
  spec_augment: {freq_width: 6}
  batch_seconds: 16
model: {name: deepspeech2, subsampling: 3, channels: 96, layers: 2, hidden: 96, dropout: 0.1}
optimizer: {name: muon, lr: 4e-3}
schedule: {name: warmup_cosine, warmup: 100 steps}
train: {stop: 30 epochs}
