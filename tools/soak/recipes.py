"""A tiny recipe for each task, on a few utterances of the sample corpus."""

import json
from pathlib import Path

from paddlespeech_ckpt.files import builtin_folder

STEPS = 24
MAX_SKIPPED = 3

_UTTERANCES = {"train": 10, "dev": 1}
_DATA = "train: train.jsonl, dev: dev.jsonl, test: dev.jsonl, mel_bins: 12, workers: 1"
_MEL = "n_fft: 640, hop_length: 320"

# A save after every step lets many faults strike inside a commit.
_COMMON = f"""
train:
  {{stop: {STEPS} steps, max_skipped: {MAX_SKIPPED}, ema: 0.9, device: cpu,
    log_every: 1 step, validate_every: 10 steps}}
checkpoint: {{every: 1 step, keep_latest: 4, keep_best: 1}}
"""

RECIPES = {
    "asr": f"""\
extends: asr/deepspeech2_small
data: {{{_DATA}, batch_seconds: 3.4}}
model: {{subsampling: 3, channels: 8, hidden: 8, layers: 1, dropout: 0.2}}
optimizer: {{name: adamw}}""",
    "tts": f"""\
extends: tts/fastspeech2_small
data: {{{_DATA}, {_MEL}, batch_seconds: 3.4}}
model:
  {{width: 8, encoder_layers: 1, decoder_layers: 1, feed_forward: 8, predictor_width: 4,
    dropout: 0.1}}""",
    "vocoder": f"""\
extends: vocoder/vocos_small
data: {{{_DATA}, {_MEL}, batch_seconds: 0.2, crop_seconds: 0.1}}
model:
  {{width: 8, feed_forward: 8, layers: 1, discriminator:
    {{periods: [3], period_channels: [2], resolutions: [64], resolution_channels: 2}}}}
gan: {{warmup_steps: 4}}""",
}


def write_recipe(folder: Path, task: str) -> Path:
    """Write the recipe of `task` and its listings into a new `folder`. Returns the recipe."""
    corpus = builtin_folder("recipes") / "sample/corpus"
    folder.mkdir()
    for split, count in _UTTERANCES.items():
        rows = map(json.loads, (corpus / f"{split}.jsonl").read_text().splitlines()[:count])
        lines = (json.dumps(row | {"audio": str(corpus / row["audio"])}) + "\n" for row in rows)
        (folder / f"{split}.jsonl").write_text("".join(lines))
    recipe = folder / "recipe.yaml"
    recipe.write_text(RECIPES[task] + _COMMON)
    return recipe
