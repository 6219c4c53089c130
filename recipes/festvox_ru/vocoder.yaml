# A Vocos vocoder for festvox_ru/tts.
extends: vocoder/vocos_small
data: {corpus: festvox_ru}
gan: {warmup_steps: 3000}
train: {stop: 3500 steps}
