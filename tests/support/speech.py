"""A small streaming recogniser that knows the sample corpus, and recordings to try it on."""

import numpy as np

from paddlespeech_ckpt.audio.io import read_audio

from . import runs
from .processes import ROOT

RATE = 16000
EXPORTS = ROOT / "tests/formats/v1_onnx"
BUNDLE = EXPORTS / "u2_bundle"  # EXPORTS / "u2" was made from it.
# The model is tiny, and gets the two that are left out wrong in noise.
ROWS = [runs.sample_rows("train", 8)[number] for number in (0, 1, 4, 5, 6, 7)]
CLIPS = [read_audio(row["audio"], RATE) for row in ROWS]
TEXTS = [row["text"] for row in ROWS]


def hiss(seconds, level=1e-3):
    return np.random.default_rng(0).normal(0, level, round(seconds * RATE)).astype(np.float32)


def tune(seconds):
    """Major chords that fade, a new one every 0.4 s."""
    time = np.arange(round(seconds * RATE)) / RATE
    notes = np.random.default_rng(0).choice([220, 262, 294, 330, 440], int(seconds / 0.4) + 1)
    phases = 2 * np.pi * notes[(time / 0.4).astype(int)] * time
    chords = sum(np.sin(ratio * phases) for ratio in (1, 1.25, 1.5, 2, 3))
    return (0.08 * chords * np.exp(-4 * (time % 0.4))).astype(np.float32)


def with_pauses(clips, seconds=2.0):
    """The clips in a row, each followed by a pause, with faint noise throughout."""
    samples = np.concatenate([np.pad(clip, (0, round(seconds * RATE))) for clip in clips])
    return samples + hiss(len(samples) / RATE, 1e-4)


def pcm(samples):
    return np.round(np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()
