"""Sums a step's gradients over the ranks, bucket by bucket, with one GPU synchronisation.

`paddle.DataParallel` cannot do this for a recipe. It needs a forward and a backward pass on every
rank in every step, while here a rank may have no microbatch. So this uses the parts below it: the
hook that reports a finished gradient, and the asynchronous all-reduce.
"""

import functools
import math
import weakref
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import paddle
from paddle import Tensor

from ...devices import device
from ...distributed import ranks
from ...errors import RunError
from .buckets import Bucket, into_buckets


@dataclass(frozen=True)
class Totals:
    """The numbers of a whole step, which are the same on every rank."""

    norms: dict[str, float]  # of each model's gradient
    losses: list[float]

    @property
    def is_finite(self) -> bool:
        return all(map(math.isfinite, [*self.norms.values(), *self.losses]))


class Gradients:
    """The gradients of some models. An unused parameter's is zero, on any number of ranks.

    Args:
        groups: each model's trained parameters.
        overlap: start to sum a bucket as soon as the step's last backward pass has filled it.
    """

    def __init__(self, groups: Mapping[str, Sequence[Tensor]], overlap: bool) -> None:
        self._buckets = {name: list(into_buckets(group)) for name, group in groups.items()}
        self._active: list[str] = []
        self._unsent: deque[Bucket] = deque()  # Every rank sends them in this order.
        self._waits: list[Callable[[], None]] = []
        # A block that is recomputed and used twice reports its gradients twice in a backward pass.
        self._reports: Counter[str] = Counter()
        self._most_reports: Counter[str] = Counter()
        self._is_last_pass = False
        self._sent_early: set[str] = set()
        self._is_spoiled = False
        for parameter in (p for group in groups.values() for p in group if overlap):
            # Python's garbage collector cannot see a cycle that leads through Paddle's hooks.
            hook = functools.partial(Gradients._on_gradient, weakref.proxy(self), parameter.name)
            parameter._register_backward_hook(hook)

    def begin_step(self, active: Collection[str]) -> None:
        """Set all gradients to zero. Only those of the models `active` will be summed."""
        for buckets in self._buckets.values():
            for bucket in buckets:
                bucket.collect()
                bucket.flat.zero_()
        self._active = [name for name in self._buckets if name in active]
        self._unsent = deque(b for name in reversed(self._active) for b in self._buckets[name])

    @contextmanager
    def backward_pass(self, is_last: bool) -> Iterator[None]:
        """Wraps each backward pass. `is_last` says that this rank has no other in the step."""
        self._reports.clear()
        self._is_last_pass = is_last
        try:
            yield
        finally:
            self._is_last_pass = False
            self._sent_early.clear()
        self._most_reports |= self._reports
        if self._is_spoiled:
            raise RunError(
                "a gradient was still growing after it had been sent to the other ranks: the model "
                "runs a recomputed block more often in some steps than in others. Set "
                "train.recompute to false. The same command then resumes the run."
            )

    def finish(self, losses: Sequence[Tensor]) -> Totals:
        """Sum the remaining buckets and this rank's `losses` over the ranks."""
        with paddle.no_grad():
            while self._unsent:
                self._send_next()
            totals = paddle.stack(list(losses))
            ranks.sum_in_place(totals)
            while self._waits:
                self._waits.pop()()
            squares = [_square(b.flat) for name in self._active for b in self._buckets[name]]
            numbers = iter(paddle.concat([*squares, totals]).tolist())
        norms = {n: math.sqrt(sum(next(numbers) for _ in self._buckets[n])) for n in self._active}
        return Totals(norms, list(numbers))

    def scale(self, name: str, factor: float) -> None:
        """Multiply the gradients of the model `name` by `factor`."""
        if factor != 1:
            for bucket in self._buckets[name]:
                bucket.flat.scale_(factor)

    def _on_gradient(self, name: str) -> None:
        self._reports[name] += 1
        self._is_spoiled |= name in self._sent_early
        while self._is_last_pass and self._unsent and self._is_full(self._unsent[0]):
            self._sent_early.update(parameter.name for parameter in self._unsent[0].parameters)
            self._send_next()

    def _is_full(self, bucket: Bucket) -> bool:
        # The last parameter is usually the last to be ready, so asking it first ends the search.
        names = (parameter.name for parameter in reversed(bucket.parameters))
        return all(self._reports[name] >= max(1, self._most_reports[name]) for name in names)

    def _send_next(self) -> None:
        bucket = self._unsent.popleft()
        bucket.collect()
        self._waits.append(ranks.start_sum(bucket.flat))


def _square(flat: Tensor) -> Tensor:
    """The squared norm, as [1]. On a CPU, `dot` is a plain loop, which is slow and rounds badly."""
    product = paddle.dot if device.on_gpu() else paddle.matmul
    return product(flat, flat).reshape([1]).astype("float32")
