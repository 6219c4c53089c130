# DeepSpeech2 on CMU AN4, decoded with the training text's words and trigram.
extends: asr/deepspeech2_small
data: {corpus: an4, batch_seconds: 24, spec_augment: {time_width: 20}}
model: {subsampling: 4}
train: {stop: 22 epochs}
decode: {method: beam, words: train, lm: train, segment_seconds: 10}
