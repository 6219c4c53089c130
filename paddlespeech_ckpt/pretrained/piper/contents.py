"""What is read from either kind of Piper's files."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Contents:
    """A voice's network.

    Attributes:
        weights: its tensors, by the names of Piper's training code.
        strides: of the decoder's upsampling layers.
        dilations: for each of a stage's residual blocks, those of its layers.
        own_keys: only in an export of this package, the recipe's keys that describe the voice.
            The names of its tensors are then our network's paths.
    """

    weights: dict[str, np.ndarray]
    strides: list[int] = field(default_factory=list)
    dilations: list[list[int]] = field(default_factory=list)
    own_keys: dict[str, Any] = field(default_factory=dict)
