"""Into how many parts a microbatch is split, so that each fits the device's memory."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...data.batching.batch import Batch, count_of
from ...errors import DoesNotFit
from ...terminal import log

_GROWTH = 1.4  # 1, 2, 3, 5, 7, 10, ...


@dataclass
class Splitting:
    """All microbatches are split alike, because the batch plan has made them equally costly.

    Args:
        circumstances: What decides how much fits. A stored number of parts holds only for those.
        cure: What to do if not even one utterance fits.
        state_cure: What to do if not even the gradients and the optimizer's state fit.
    """

    circumstances: str = ""
    cure: str = ""
    state_cure: str = ""
    parts: int = 1
    _announced: int = 1

    def after_failure(self, part: Batch | None, parts: int) -> int:
        """The number of parts to try after `parts`. Raises `DoesNotFit` if that cannot help.

        `part` is the one that has not fitted. It is None if that was on another rank.
        """
        if part is None or count_of(part) > 1:
            return math.ceil(_GROWTH * parts)
        (utterance,) = part["utterances"]
        raise DoesNotFit(
            f"{utterance.place}: out of memory on the utterance '{utterance.id}' alone, which has "
            f"{utterance.seconds:.1f} s. {self.cure}"
        )

    def announce(self, has_batch_norm: bool) -> None:
        """Log the number of parts, if that is news."""
        if self.parts == self._announced:
            return
        self._announced = self.parts
        effect = "The step stays the same."
        if has_batch_norm:
            effect = "BatchNorm takes its statistics from each part, so results differ a little."
        log.info("To fit the memory, a microbatch is split into %d parts. %s", self.parts, effect)

    def state_dict(self) -> dict[str, Any]:
        return {"parts": self.parts, "circumstances": self.circumstances}

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        if state.get("circumstances") == self.circumstances:
            self.parts = max(self.parts, state["parts"])
