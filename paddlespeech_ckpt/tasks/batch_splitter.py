"""Splits the batches of scoring and transcribing that do not fit into memory. Needs no Paddle."""

import gc
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..errors import InputError
from ..terminal import log

T = TypeVar("T")
Member = TypeVar("Member")


class BatchSplitter:
    """Does work on a batch in as many parts as memory needs.

    A part that does not fit is halved, and no later part has more padded audio than such a half.
    """

    def __init__(self, is_out_of_memory: Callable[[BaseException], bool]) -> None:
        self._is_out_of_memory = is_out_of_memory
        self._most_seconds = math.inf

    def map(
        self,
        work: Callable[[Sequence[Member]], T],
        members: Sequence[Member],
        seconds_of: Callable[[Member], float],
        explain: Callable[[Member], str],
    ) -> list[T]:
        """Return the result of `work` for each part. The parts keep the order of `members`.

        Args:
            work: It may be called again for the same members, after a lack of memory.
            members: The batch.
            seconds_of: The length of a member, above zero.
            explain: For a member that does not fit by itself: which it is, and the cure.
        """
        results = []
        while members:
            part = members[: self._count_allowed([seconds_of(member) for member in members])]
            try:
                results.append(work(part))
            except Exception as error:
                if not self._is_out_of_memory(error):
                    raise
                if len(part) == 1:
                    raise InputError(f"out of memory on {explain(part[0])}") from error
            else:
                members = members[len(part) :]
                continue
            gc.collect()  # Only here has the error let go of the failed attempt's tensors.
            self._most_seconds = math.ceil(len(part) / 2) * max(map(seconds_of, part))
            log.info(
                "A batch of %d does not fit into memory, so scoring and decoding go on in parts "
                "of up to %.3g s.",
                len(part),
                self._most_seconds,
            )
        return results

    def _count_allowed(self, seconds: Sequence[float]) -> int:
        """How many of the first members make the next part. One always does."""
        longest = 0.0
        for count, length in enumerate(seconds):
            longest = max(longest, length)
            if count and (count + 1) * longest > self._most_seconds:
                return count
        return len(seconds)
