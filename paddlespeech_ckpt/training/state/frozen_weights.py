"""The part of an updater's state that no step changes."""

import math
from collections.abc import Mapping
from typing import Any

from ...checkpoint.frozen import FrozenWeights

_FROZEN_WORTH_A_FILE = 50_000  # numbers


def frozen_weights(updater: Any, live: Mapping[str, Any]) -> FrozenWeights | None:
    """A copy of the tensors that the updater has frozen, if they are worth a file of their own."""
    identities = {id(tensor) for tensor in getattr(updater, "frozen_parameters", ())}
    frozen = {path: value for path, value in live.items() if id(value) in identities}
    if sum(math.prod(tensor.shape) for tensor in frozen.values()) < _FROZEN_WORTH_A_FILE:
        return None
    return FrozenWeights({path: tensor.numpy() for path, tensor in frozen.items()})
