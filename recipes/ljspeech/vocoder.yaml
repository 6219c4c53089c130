# The full-size Vocos for ljspeech/tts. No result has been measured.
extends: vocoder/vocos
data: {corpus: ljspeech}
