# FastSpeech2 on the embedded synthetic digit strings; needs no download.
extends: tts/fastspeech2_small
data: {corpus: sample, batch_seconds: 8}
model: {width: 96, feed_forward: 192, decoder_layers: 2}
train: {stop: 20 epochs, validate_every: 4 epochs}
