# A Vocos vocoder for sample/tts; needs no download.
extends: vocoder/vocos_small
data: {corpus: sample}
gan: {warmup_steps: 500}
train: {stop: 600 steps, validate_every: 200 steps}
checkpoint: {every: 200 steps}
