"""Sounds and pictures that can be reported like numbers, for a dashboard to show."""

from dataclasses import dataclass

import numpy as np

# RGB colours for a heat map, from the lowest value to the highest.
_COLORS = np.array([[0, 0, 20], [90, 20, 110], [200, 60, 80], [250, 160, 20], [255, 255, 200]])


@dataclass(frozen=True)
class Sound:
    wav: bytes
    sample_rate: int


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray  # [height, width, 3] of uint8

    @classmethod
    def heat_map(cls, *matrices: np.ndarray) -> "Picture":
        """[frames, rows] matrices side by side on one scale, with time running to the right."""
        low = min(matrix.min() for matrix in matrices)
        high = max(matrix.max() for matrix in matrices)
        divider = np.full((2, matrices[0].shape[1]), high)
        parts = [part for matrix in matrices for part in (divider, matrix)]
        joined = np.concatenate(parts[1:])
        levels = np.nan_to_num((joined.T[::-1] - low) / (high - low or 1)) * (len(_COLORS) - 1)
        channels = [np.interp(levels, range(len(_COLORS)), ramp) for ramp in _COLORS.T]
        return cls(np.stack(channels, axis=-1).astype(np.uint8))
