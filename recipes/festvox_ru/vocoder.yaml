# A Vocos vocoder for festvox_ru/tts.
extends: vocoder/vocos_small
data: {corpus: festvox_ru}
gan: {warmup_steps: 700}
train: {stop: 860 steps}
