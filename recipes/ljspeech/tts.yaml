# The full-size FastSpeech2 on LJSpeech, from English phonemes. No result has been measured.
extends: tts/fastspeech2
data: {corpus: ljspeech, text: english}
