"""SpecAugment's masks (Park et al. 2019, arXiv 1904.08779)."""

import numpy as np
from pydantic import Field, NonNegativeInt

from ..config.section import Section


class SpecAugment(Section):
    freq_masks: NonNegativeInt = 2
    """Bands of mel bins to mask in each training utterance."""
    freq_width: NonNegativeInt = 10
    """The widest such band, in bins."""
    time_masks: NonNegativeInt = 2
    """Stretches of frames to mask."""
    time_width: NonNegativeInt = 40
    """The longest such stretch, in frames."""
    time_share: float = Field(0.1, ge=0, le=1)
    """The longest such stretch, as a share of the utterance. The lower limit applies."""

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A masked copy of normalised [frames, bins] features, in which 0 is the mean."""
        masked = features.copy()
        longest = min(self.time_width, int(self.time_share * len(features)))
        for rows, count, widest in (
            (masked.T, self.freq_masks, self.freq_width),
            (masked, self.time_masks, longest),
        ):
            for _ in range(count):
                width = rng.integers(min(widest, len(rows)) + 1)
                start = rng.integers(len(rows) - width + 1)
                rows[start : start + width] = 0
        return masked
