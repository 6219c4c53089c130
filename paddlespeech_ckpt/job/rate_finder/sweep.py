"""Which rate to try next, and what the trials say.

One run with a rising rate cannot tell the rate from the step: a fresh model's loss falls at almost
any rate, and a batch's loss follows the length of its texts. So each rate gets a trial of its own
on the same batches, and two trials are compared batch by batch.
"""

import math
from collections.abc import Callable

import numpy as np

from ...terminal import log

_MOST_RATES = 12
_LEAST_CHANGE = 0.02  # of the untrained loss, by which a rate has learned or done harm
_LEAST_AGREEMENT = 0.75  # the share of the batches that have to change that way
# A rate is as good as the best within this share of the best's loss, and of what that has gained.
_SHARE_OF_LOSS = 0.05
_SHARE_OF_GAIN = 0.25


def rate_at(rung: int) -> float:
    """The ladder ..., 0.1, 0.3, 1, 3, 10, ..., on which rung 0 is 1."""
    exponent, is_half = divmod(rung, 2)
    return float(f"{3 if is_half else 1}e{exponent}")


class Sweep:
    """Climbs the ladder from `first_rate` until the loss gets worse, and descends if need be.

    Args:
        losses_at: The loss of each step of a trial at a rate. Infinite for a skipped step.
        first_rate: The sweep begins at the nearest rung.
    """

    def __init__(self, losses_at: Callable[[float], np.ndarray], first_rate: float) -> None:
        untrained = losses_at(0)
        is_sound = np.isfinite(untrained)  # A batch that fails at any rate says nothing of one.
        self._untrained = untrained[is_sound] if is_sound.mean() > 0.8 else untrained + math.inf
        self._trials: dict[int, np.ndarray] = {}  # by rung
        rung: int | None = round(2 * math.log10(first_rate))
        while rung is not None and math.isfinite(self.untrained_loss):
            rate = rate_at(rung)
            self._trials[rung] = losses_at(rate)[is_sound]
            log.info("At the rate %g, the loss ends at %.4g.", rate, self.losses()[rate])
            rung = self._next_rung()

    @property
    def untrained_loss(self) -> float:
        """The loss on the same batches at the rate 0."""
        return _final_loss(self._untrained)

    def losses(self) -> dict[float, float]:
        """Each tried rate's loss, from the lowest rate up."""
        return {rate_at(rung): _final_loss(self._trials[rung]) for rung in sorted(self._trials)}

    def suggestion(self) -> float | None:
        """The middle of the rates that do as well as the best, and below the highest of them.

        Several rates often end on one plateau, where the best is luck. And a whole run wants less
        than its first steps can bear. None if the sweep shows nothing: see `why_nothing`.
        """
        if self.why_nothing():
            return None
        good = self._good_rungs()
        middle = (min(good) + max(good)) // 2
        rung = min(middle, max(good) - 1)
        return rate_at(rung if self._has_learned(rung) else self._best())

    def good_rates(self) -> list[float]:
        """Those that do as well as the best, from the lowest up."""
        return [rate_at(rung) for rung in self._good_rungs()]

    def why_nothing(self) -> str | None:
        """The reason that no rate can be suggested, and what to try."""
        if not self._trials:
            return "the loss is not finite even without training. Check the data and the task."
        if not self._has_learned(self._best()):
            return (
                "no rate lowers the loss by more than chance. The model may fit this data "
                "already, or need longer trials."
            )
        if not self._has_upper_end():
            return "the loss does not rise at any rate. Start again from a higher optimizer.lr."
        if not self._has_lower_end():
            return "the lowest rates do as well as any. Start again from a lower optimizer.lr."
        return None

    def _next_rung(self) -> int | None:
        if len(self._trials) == _MOST_RATES:
            return None
        if not self._has_upper_end():
            return max(self._trials) + 1
        return None if self._has_lower_end() else min(self._trials) - 1

    def _best(self) -> int:
        return min(sorted(self._trials), key=lambda rung: _final_loss(self._trials[rung]))

    def _good_rungs(self) -> list[int]:
        return [rung for rung in sorted(self._trials) if not self._is_worse_than_best(rung)]

    def _is_worse_than_best(self, rung: int) -> bool:
        best = _final_loss(self._trials[self._best()])
        margin = min(_SHARE_OF_LOSS * abs(best), _SHARE_OF_GAIN * abs(self.untrained_loss - best))
        return _final_loss(self._trials[rung]) > best + margin

    def _is_clearly_higher(self, losses: np.ndarray, others: np.ndarray) -> bool:
        """Whether a trial ends above another by more than chance. One of them is finite."""
        differences = _last_third(losses) - _last_third(others)
        is_large = differences.mean() > _LEAST_CHANGE * abs(self.untrained_loss)
        agreement = (differences > 0).mean()
        return bool(is_large and (agreement >= _LEAST_AGREEMENT or np.isinf(differences).any()))

    def _has_learned(self, rung: int) -> bool:
        return self._is_clearly_higher(self._untrained, self._trials[rung])

    def _has_done_harm(self, rung: int) -> bool:
        return self._is_clearly_higher(self._trials[rung], self._untrained)

    def _is_past_best(self, rung: int) -> bool:
        """The rung next to the best may be worse by luck, with a better one behind it."""
        return abs(rung - self._best()) >= 2 and self._is_worse_than_best(rung)

    def _has_upper_end(self) -> bool:
        """Whether no rate above those tried can be better."""
        highest = max(self._trials)
        return self._has_done_harm(highest) or self._is_past_best(highest)

    def _has_lower_end(self) -> bool:
        """Whether no rate below those tried can be better."""
        lowest = min(self._trials)
        if self._has_learned(self._best()):
            return self._is_past_best(lowest)
        return not self._has_done_harm(lowest)


def _final_loss(losses: np.ndarray) -> float:
    """The mean over a trial's last third."""
    return float(_last_third(losses).mean())


def _last_third(losses: np.ndarray) -> np.ndarray:
    return losses[len(losses) * 2 // 3 :]
