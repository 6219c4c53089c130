# DeepSpeech2 on the embedded synthetic digit strings; needs no download.
extends: asr/deepspeech2_small
data: {corpus: sample}
train: {stop: 14 epochs}
