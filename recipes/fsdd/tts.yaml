# FastSpeech2 with the six speakers of the Free Spoken Digit Dataset.
extends: tts/fastspeech2_small
data: {corpus: fsdd, sample_rate: 8000, n_fft: 400, hop_length: 100, mel_bins: 64, batch_seconds: 10}
model: {width: 96, feed_forward: 192, decoder_layers: 2}
train: {stop: 12 epochs, validate_every: 2 epochs}
