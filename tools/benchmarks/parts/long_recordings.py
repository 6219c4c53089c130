"""Long recordings with their texts, joined from the clips of a corpus."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.data.utterance import Utterance

RATE = 16000
_NOISE = 3e-4


@dataclass(frozen=True)
class Placed:
    utterance: Utterance
    start: float  # of its file, of which it may be a part
    end: float


def join(
    utterances: Sequence[Utterance], path: Path, seed: int, longest_gap: float = 0.5
) -> list[Placed]:
    """Write the clips into one file, with faint noise of a random length between them."""
    rng = np.random.default_rng(seed)
    placed = []
    path.parent.mkdir(parents=True, exist_ok=True)
    with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16") as file:
        for utterance in utterances:
            start = file.frames / RATE - (utterance.start or 0)
            clip = read_audio(utterance.audio, RATE, utterance.start, utterance.duration)
            file.write(clip.clip(-1, 1))
            placed.append(Placed(utterance, start, file.frames / RATE))
            gap = round(rng.uniform(0, longest_gap) * RATE)
            file.write(rng.normal(0, _NOISE, gap))
    return placed
