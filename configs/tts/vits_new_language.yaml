# Teaches a Piper voice another language, from an hour of speech or more.
# Set model.pretrained, and data.espeak_voice to the language of the recordings.
extends: tts/vits
data: {batch_seconds: 24}
model:
  duration_dropout: 0.1
  tuning: {frozen: [], decoded_share: 0.15, envelope_weight: 1, prior_weight: 0.4}
optimizer:
  lr: 4e-4
  groups:
    - {layers: [posterior_encoder], lr: 1.2e-3}
    - {layers: [text_encoder, duration_predictor], lr: 6e-4}
    - {layers: [text_encoder.embedding, "flow.*.bias"], lr: 3e-3}
train:
  stop: 4600 steps
  validate_every: 1000 steps
  # Muon's update of these large matrices is slow on a CPU.
  freeze: ["flow.couplings.*.gates.*.weight", "text_encoder.blocks.*.contract.weight"]
