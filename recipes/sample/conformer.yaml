# A Conformer on the embedded synthetic digit strings; needs no download.
extends: asr/conformer_small
data: {corpus: sample, batch_seconds: 16}
model: {subsampling: 3, layers: 2}
schedule: {warmup: 60 steps}
train: {stop: 14 epochs}
