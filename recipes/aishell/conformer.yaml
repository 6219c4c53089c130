# The full-size Conformer on AISHELL-1. No result has been measured.
extends: asr/conformer
data: {corpus: aishell}
train: {stop: 150 epochs, microbatches: 4}
checkpoint: {metric: dev/cer}
