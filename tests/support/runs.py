"""Tiny recipes, and ways to look into their runs."""

import json
import os
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from paddlespeech_ckpt.models.table import MODELS

from .processes import ROOT, cli

SAMPLE = ROOT / "recipes/sample/corpus"
SHARED_DATA = Path(os.environ.get("SPEECH_CORPORA", ROOT.parent / "shared/data"))

# 12 utterances make 5 steps an epoch, the last with a single microbatch.
TINY = """\
extends: asr/deepspeech2_small
data: {train: train.jsonl, dev: dev.jsonl, test: test.jsonl, mel_bins: 12, batch_seconds: 3.4}
model: {subsampling: 3, channels: 8, hidden: 8, layers: 1, dropout: 0.2}
optimizer: {name: adamw, lr: 3e-3}
schedule: {name: warmup_cosine, warmup: 4 steps}
train: {stop: 12 steps, microbatches: 2, log_every: 2 steps, ema: 0.9, device: cpu}
checkpoint: {every: 3 steps, keep_latest: 2, keep_best: 1, metric: dev/loss}
"""


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def sample_rows(split, count):
    rows = read_jsonl(SAMPLE / f"{split}.jsonl")[:count]
    return [row | {"audio": str(SAMPLE / row["audio"])} for row in rows]


def write_recipe(folder, text=TINY):
    folder.mkdir(exist_ok=True)
    for split, count in (("train", 12), ("dev", 3), ("test", 2)):
        write_jsonl(folder / f"{split}.jsonl", sample_rows(split, count))
    for name, spec in MODELS.items():
        if f"pretrained: {name}_sample" in text:
            spec.write_sample_to(folder / f"{name}_sample")
    (folder / "recipe.yaml").write_text(text)
    return folder / "recipe.yaml"


def train_arguments(recipe, out, *overrides):
    return ["train", recipe, "--out", out, *(f"--set={override}" for override in overrides)]


def train(recipe, out, *overrides, **options):
    return cli(*train_arguments(recipe, out, *overrides), **options)


def checkpoints(run):
    return sorted((run / "checkpoints").glob("step_*"))


def saved_steps(run):
    return [int(path.name.removeprefix("step_")) for path in checkpoints(run)]


def tensors(folder):
    return {k: v for path in folder.glob("*.safetensors") for k, v in load_file(path).items()}


def assert_same_tensors(one, other):
    one, other = tensors(one), tensors(other)
    assert one
    assert one.keys() == other.keys()
    for name in one:
        np.testing.assert_array_equal(one[name], other[name], name)


def history(run):
    """metrics.jsonl without what depends on the machine."""
    return [
        {name: value for name, value in row.items() if not name.startswith(("speed/", "memory/"))}
        for row in read_jsonl(run / "metrics.jsonl")
    ]


def curve(logdir, tag, kind="scalar"):
    """What VisualDL's own reader finds."""
    from visualdl import LogReader

    (file,) = logdir.iterdir()
    return LogReader(file_path=str(file)).get_data(kind, tag.replace("/", "%"))


def assert_same_run(run, unbroken):
    assert saved_steps(run) == saved_steps(unbroken)
    assert_same_tensors(checkpoints(run)[-1], checkpoints(unbroken)[-1])
    assert_same_tensors(run / "model", unbroken / "model")
    assert history(run) == history(unbroken)
    assert (run / "results.json").read_text() == (unbroken / "results.json").read_text()
    drawn = [(point.id, point.value) for point in curve(run / "visualdl", "train/loss")]
    assert drawn == [(row["step"], np.float32(row["train/loss"])) for row in history(unbroken)]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def flip_bit(path, at=-5):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


_FILES = "train: train.jsonl, dev: dev.jsonl, test: test.jsonl"
_BRIEF = """
train: {stop: 8 steps, microbatches: 2, log_every: 2 steps, device: cpu}
checkpoint: {every: 2 steps, keep_latest: 2}
"""
TINY_BY_TASK = {
    "conformer": f"""\
extends: asr/conformer_small
data: {{{_FILES}, mel_bins: 12, batch_seconds: 3.4, tokens: sentencepiece, vocabulary_size: 30,
  subtract_mean: true, distortion: {{noise: 0.5, swell_db: 1}},
  spec_augment: {{freq_warp: 0.1, time_warp: 0.2}}}}
model: {{width: 8, planes: 2, layers: 1, feed_forward: 8, kernel: 3}}
decode: {{words: train, lm: train, beam_size: 3}}{_BRIEF}""",
    "u2": f"""\
extends: asr/u2_small
data: {{{_FILES}, mel_bins: 12, batch_seconds: 3.4, tokens: words}}
model: {{width: 8, planes: 2, layers: 1, feed_forward: 8, kernel: 3, conv_norm: batch_norm,
  dynamic_left_chunks: true, reverse_layers: 1}}
decode: {{beam_size: 3}}{_BRIEF}""",
    "transducer": f"""\
extends: asr/transducer_small
data: {{{_FILES}, mel_bins: 12, batch_seconds: 3.4, vocabulary_size: 30}}
model: {{width: 8, planes: 8, layers: 1, feed_forward: 8, kernel: 3, predictor_width: 8}}
decode: {{lm: train, beam_size: 2}}{_BRIEF}""",
    "parakeet": f"""\
extends: asr/parakeet
data: {{{_FILES}, batch_seconds: 3.4}}
model: {{pretrained: parakeet_sample, dropout: 0.1}}{_BRIEF}""",
    "whisper": f"""\
extends: asr/whisper
data: {{{_FILES}, batch_seconds: 3.4}}
model: {{pretrained: whisper_sample, language: en, dropout: 0.1}}{_BRIEF}""",
    "tts": f"""\
extends: tts/fastspeech2_small
data: {{{_FILES}, mel_bins: 12, n_fft: 640, hop_length: 320, batch_seconds: 3.4}}
model: {{width: 8, encoder_layers: 1, decoder_layers: 1,
  feed_forward: 8, predictor_width: 4, dropout: 0.1}}{_BRIEF}""",
    "vits": f"""\
extends: tts/vits_small
data: {{{_FILES}, sample_rate: 4000, mel_bins: 12, n_fft: 128, hop_length: 64, batch_seconds: 3.4}}
model:
  {{width: 8, latent_width: 4, encoder_layers: 1, feed_forward: 8, dropout: 0.1, flow_couplings: 1,
   flow_layers: 1, posterior_layers: 2, speaker_width: 4, segment_frames: 4,
   decoder: {{channels: 8, block_kernels: [3], block_dilations: [[2]]}},
   discriminator: {{scale_channels: [4, 4], periods: [3], period_channels: [2, 2]}}}}
optimizer: {{groups: [{{layers: [discriminator, decoder], lr: 1e-4}}]}}
gan: {{warmup_steps: 3}}{_BRIEF}""",
    "wav2vec2": f"""\
extends: asr/wav2vec2
data: {{{_FILES}, batch_seconds: 3.4, time_masks: {{share: 0.3}}}}
model: {{pretrained: wav2vec2_sample}}
decode: {{lm: train, beam_size: 2}}{_BRIEF}""",
    "vocoder": f"""\
extends: vocoder/vocos_small
data: {{{_FILES}, mel_bins: 12, n_fft: 640, hop_length: 320, batch_seconds: 0.2, crop_seconds: 0.1}}
model:
  {{width: 8, feed_forward: 8, layers: 1, discriminator:
    {{periods: [3], period_channels: [2], resolutions: [64], resolution_channels: 2}}}}
gan: {{warmup_steps: 3}}{_BRIEF}""",
}
