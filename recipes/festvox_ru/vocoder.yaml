# A vocoder for festvox_ru/tts.
extends: vocoder/vocos_griffin_lim
data: {corpus: festvox_ru}
