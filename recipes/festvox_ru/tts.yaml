# FastSpeech2 on 99 minutes of one Russian speaker. It needs the extra [espeak].
extends: tts/fastspeech2_small
# The corpus has a comma wherever the speaker pauses, so a space would only take a phone's frames.
data: {corpus: festvox_ru, batch_seconds: 18, text: espeak, language: ru, spaces: false}
model: {states: 3, duration_loss: gamma, reduction: 2, decoder_layers: 4, decoder_attention: false}
optimizer:
  groups: [{layers: [aligner], lr: 6e-3}]
train: {stop: 13 epochs, log_every: 100 steps, validate_every: 4 epochs}
