"""The global mean and standard deviation that normalise features (CMVN)."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

_MIN_DEVIATION = 1e-2  # This avoids dividing by zero when a bin is constant.


@dataclass(frozen=True)
class Statistics:
    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def measure(cls, features: Iterable[np.ndarray]) -> "Statistics":
        """Compute each bin's statistics over all frames of the [frames, bins] matrices."""
        count = 0
        total = np.zeros(1)
        squares = np.zeros(1)
        for matrix in features:
            count += len(matrix)
            total = total + matrix.sum(axis=0, dtype=np.float64)
            squares = squares + np.square(matrix, dtype=np.float64).sum(axis=0)
        mean = total / count
        deviation = np.sqrt(np.maximum(squares / count - mean**2, _MIN_DEVIATION**2))
        return cls(mean.astype(np.float32), deviation.astype(np.float32))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Statistics":
        return cls(**{key: np.array(row, np.float32) for key, row in json.loads(data).items()})

    def to_bytes(self) -> bytes:
        return json.dumps({key: row.tolist() for key, row in vars(self).items()}).encode()

    def join(self, other: "Statistics") -> "Statistics":
        """The statistics of these bins, followed by those of `other`."""
        return Statistics(
            np.append(self.mean, other.mean), np.append(self.deviation, other.deviation)
        )

    def normalise(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) / self.deviation


NEUTRAL = Statistics(np.zeros(1, np.float32), np.ones(1, np.float32))  # changes nothing
