# The vocoder for a CPU, at 16 kHz. Vocos learns the magnitudes, and Griffin-Lim finds their phase.
extends: vocoder/vocos_small
data: {batch_seconds: 6, crop_seconds: 0.5}
model: {width: 192, feed_forward: 384, layers: 3, griffin_lim: 16}
# No adversarial steps, unless this is lowered.
gan: {warmup_steps: 1000000}
optimizer: {lr: 3e-3}
train: {stop: 1600 steps, log_every: 200 steps, validate_every: 1600 steps}
