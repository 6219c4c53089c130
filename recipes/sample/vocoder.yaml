# A Vocos vocoder for sample/tts; needs no download.
extends: vocoder/vocos_small
data: {corpus: sample}
gan: {warmup_steps: 200}
train: {stop: 240 steps, validate_every: 80 steps}
checkpoint: {every: 80 steps}
