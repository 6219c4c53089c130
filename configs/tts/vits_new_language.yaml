# Teaches a Piper voice another language, from an hour of speech or more.
# Set model.pretrained, and data.espeak_voice to the language of the recordings.
extends: tts/vits
model:
  tuning: {encoder_steps: 120, frozen: []}
optimizer:
  groups:
    - {layers: [posterior_encoder], lr: 1.2e-3}
    - {layers: [text_encoder, duration_predictor], lr: 6e-4}
    - {layers: [text_encoder.embedding, "flow.*.bias"], lr: 3e-3}
train:
  stop: 1200 steps
  # Muon's update of these large matrices would take half as long as the rest of a step.
  freeze: ["flow.couplings.*.gates.*.weight", "text_encoder.blocks.*.contract.weight"]
