"""An array that only rank zero holds, and that the other ranks get when they need it."""

from typing import Any

import numpy as np

from ..process.environment import rank
from . import ranks


class SharedArray:
    """It travels to the other ranks without its numbers, so that none holds a whole checkpoint.

    `np.asarray` then fetches them. That is a collective, which every rank has to call.
    """

    local: Any = None  # On rank zero, the array itself, which may be lazy.

    def __init__(self, array: Any) -> None:
        self.shape = array.shape
        self.dtype = array.dtype
        self.local = array

    def __getstate__(self) -> dict[str, Any]:
        return {"shape": self.shape, "dtype": self.dtype}

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        is_source = rank() == 0
        array = np.asarray(self.local, order="C") if is_source else np.empty(self.shape, self.dtype)
        ranks.fill_from_rank_zero(array)
        return array
