"""The part of an updater's state that no step changes."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from paddle import Tensor

from ...checkpoint.frozen import FrozenWeights
from ...checkpoint.lazy_array import LazyArray, widen_bfloat16
from ...checkpoint.live import VanishedError
from ...devices.weights import is_halved
from ...terminal import log

_FROZEN_WORTH_A_FILE = 50_000  # numbers


def frozen_weights(updater: Any, live: Mapping[str, Any]) -> FrozenWeights | None:
    """The tensors that the updater has frozen, if they need a file of their own.

    They are fetched from the device only while that file is written. One that the device holds in
    half precision is stored in fp32, as it was before it was rounded.
    """
    identities = {id(tensor) for tensor in getattr(updater, "frozen_parameters", ())}
    frozen = {path: value for path, value in live.items() if id(value) in identities}
    halved = {path: tensor for path, tensor in frozen.items() if is_halved(tensor)}
    size = sum(math.prod(tensor.shape) for tensor in frozen.values())
    if size < _FROZEN_WORTH_A_FILE and not halved:
        return None

    @functools.cache  # so that it warns once
    def warn_of_loss(reason: str) -> None:
        log.warning(
            "%s. It was the only copy of the frozen weights in fp32, so they are now saved as "
            "train.precision has rounded them.",
            reason,
        )

    def in_fp32(tensor: Tensor) -> np.ndarray:
        if tensor.unrounded is not None:
            try:
                return np.asarray(tensor.unrounded)
            except VanishedError as error:
                warn_of_loss(str(error))
        return widen_bfloat16(tensor.numpy())

    def lazy(tensor: Tensor) -> LazyArray:
        if is_halved(tensor):
            return LazyArray(tensor.shape, np.float32, functools.partial(in_fp32, tensor))
        name = str(tensor.dtype).removeprefix("paddle.")
        return LazyArray(tensor.shape, "uint16" if name == "bfloat16" else name, tensor.numpy)

    def free_host_copies(stored: Mapping[str, LazyArray]) -> None:
        for path, tensor in halved.items():
            if tensor.unrounded is not None:
                tensor.unrounded = stored[path]

    return FrozenWeights({path: lazy(tensor) for path, tensor in frozen.items()}, free_host_copies)
