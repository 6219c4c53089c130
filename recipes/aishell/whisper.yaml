# Tunes whisper-large-v3 on AISHELL-1. No result has been measured.
extends: asr/whisper_large
data: {corpus: aishell, normalise: [lower, punctuation]}
model: {language: zh}
train: {stop: 5 epochs}
checkpoint: {metric: dev/cer}
