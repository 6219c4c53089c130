# A Conformer on CMU AN4, decoded with the training text's words and trigram, then rescored.
extends: asr/conformer_small
data: {corpus: an4}
train: {stop: 64 epochs, validate_every: 2 epochs}
checkpoint: {every: 2 epochs, keep_best: 5}
decode: {words: train, lm: train, lm_weight: 0.7, word_bonus: 2, attention_weight: 0.1}
