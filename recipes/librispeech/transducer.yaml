# The full-size transducer on LibriSpeech. No result has been measured.
extends: asr/transducer
data: {corpus: librispeech}
train: {stop: 70 epochs, microbatches: 16}
