# DeepSpeech2 on the Free Spoken Digit Dataset.
extends: asr/deepspeech2_small
data: {corpus: fsdd, sample_rate: 8000}
train: {stop: 16 epochs}
