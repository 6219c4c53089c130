"""The interface of a frontend."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from ...audio.statistics import NEUTRAL, Statistics

STATISTICS = "statistics.json"

Extractor = Callable[[np.ndarray], np.ndarray]


class Frontend:
    """Turns samples into a model's input, in two stages.

    `extract` is the part that never changes, so its result can be cached. Calling the frontend on
    that result does the rest: augmentation and normalisation.

    Args:
        data: the recipe's `data` section.
        statistics: the training set's, for global mean and variance normalisation.
    """

    is_cached: ClassVar[bool] = True  # False if `extract` is about as fast as reading its result
    is_normalised: ClassVar[bool] = True  # whether `fit` measures statistics

    # Samples -> [frames, width]. It is sent to worker processes, and its repr names its cache.
    extract: Extractor

    def __init__(self, data: Any, statistics: Statistics = NEUTRAL) -> None:
        self.data = data
        self.statistics = statistics

    @classmethod
    def load(cls, data: Any, files: Mapping[str, bytes]) -> "Frontend":
        """The frontend that wrote `files`."""
        return (
            cls(data, Statistics.from_bytes(files[STATISTICS])) if cls.is_normalised else cls(data)
        )

    def lengthen(self, features: np.ndarray, frames: int) -> np.ndarray:
        """Extracted features that end in a pause, with so many more frames of it."""
        return np.pad(features, ((0, frames), (0, 0)), "edge")

    def fit(self, features: Iterable[np.ndarray]) -> "Frontend":
        """A frontend that normalises with the statistics of these extracted features.

        One that has statistics already, which are a pretrained model's, keeps them.
        """
        if not self.is_normalised or self.statistics is not NEUTRAL:
            return self
        return type(self)(self.data, Statistics.measure(features))

    def files(self) -> dict[str, bytes]:
        """What checkpoints and bundles store of it."""
        return {STATISTICS: self.statistics.to_bytes()} if self.is_normalised else {}

    @property
    def speeds(self) -> tuple[float, ...]:
        """The speeds at which training hears each utterance."""
        return getattr(self.data, "speeds", (1.0,))

    @property
    def frame_seconds(self) -> float:
        """The time from one frame to the next."""
        raise NotImplementedError

    def frames(self, samples: int) -> int:
        """How many frames `extract` makes of so many samples."""
        raise NotImplementedError

    def __call__(self, features: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Extracted features as the model takes them. Training gives `rng`, for augmentation."""
        return self.statistics.normalise(features)
