"""Adds noise and reverberation from the user's folders to training audio."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from ..audio.acoustics import Noise, Reverb, add_noise, reverberate
from ..audio.io import SUFFIXES
from ..errors import InputError
from ..terminal import log
from .probe import read_screened
from .screening import screen
from .settings import DataSettings
from .splits import cache_of, workers_of
from .utterance import Utterance

_LONGEST_RESPONSE_SECONDS = 4


@dataclass(frozen=True)
class Augmentation:
    noise: Noise | None
    reverb: Reverb | None
    noises: list[Utterance]
    responses: list[Utterance]
    sample_rate: int

    @classmethod
    def of(cls, data: DataSettings) -> "Augmentation | None":
        """Find and check the recordings that `data` names. Returns None if it names none."""
        noises = _recordings("data.noise", data.noise, data)
        responses = _recordings("data.reverb", data.reverb, data)
        if not (noises or responses):
            return None
        return cls(data.noise, data.reverb, noises, responses, data.sample_rate)

    def __call__(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return `samples` with what `rng` draws for them."""
        if self.reverb and self.responses and rng.random() < self.reverb.share:
            response = self.responses[rng.integers(len(self.responses))]
            if response.channels > 1:  # The mean of several microphones is no room's response.
                response = dataclasses.replace(response, channel=0)
            samples = reverberate(samples, self._read(response, 0, _LONGEST_RESPONSE_SECONDS))
        if self.noise and self.noises and rng.random() < self.noise.share:
            noise = self.noises[rng.integers(len(self.noises))]
            seconds = len(samples) / self.sample_rate
            part = self._read(noise, rng.uniform(0, max(0, noise.seconds - seconds)), seconds)
            snr_db = rng.uniform(min(self.noise.snr_db), max(self.noise.snr_db))
            samples = add_noise(samples, part, snr_db)
        return samples

    def _read(self, recording: Utterance, start: float, seconds: float) -> np.ndarray:
        rate = recording.rate
        first = int(start * rate)
        frames = min(round(seconds * rate) + 1, round(recording.seconds * rate) - first)
        segment = dataclasses.replace(recording, start=first / rate, duration=frames / rate)
        return read_screened(segment, self.sample_rate)


def _recordings(key: str, keys: Noise | Reverb | None, data: DataSettings) -> list[Utterance]:
    folder = keys.folder if keys else None
    if not folder:
        return []
    found = [
        Utterance(str(path.relative_to(folder)), str(path), "", source=str(folder))
        for path in sorted(folder.rglob("[!.]*"))
        if path.suffix.lower() in SUFFIXES
    ]
    if not found:
        raise InputError(f"{key}.folder: there is no audio in {folder}. Check the path.")
    split = screen(key, found, cache_of(data), workers_of(data))
    split.refuse_if_depleted(data.max_dropped)
    for dropped in split.dropped:
        log.warning("%s does not use %s", key, dropped)
    return split.utterances
