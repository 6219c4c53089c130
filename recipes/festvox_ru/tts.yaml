# FastSpeech2 on 99 minutes of one Russian speaker, from characters.
extends: tts/fastspeech2_small
data: {corpus: festvox_ru, batch_seconds: 18}
train: {stop: 10 epochs}
