"""The step of every recipe. It does the same arithmetic on any number of ranks."""

import functools
import gc
import math
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import paddle

from ...data.batching.batch import Batch, count_of, frames_and_padding, split
from ...data.batching.loader import Microbatch, Step, StepLoader
from ...devices import device, randomness, spans
from ...devices.base import MEGABYTE
from ...devices.spans import span
from ...distributed import ranks
from ...errors import DoesNotFit, InputError
from ...fault_points import Point, reach
from ...process.environment import release_freed_memory
from ..guard import StepGuard
from ..model_updater import ModelUpdater
from ..optimizers.settings import OptimizerSettings
from ..reporter import report
from ..state import updater_state
from .batch_norm import RunningStatistics
from .freezing import freeze
from .gradients import Summing
from .sharding import gradients_for
from .splitting import Splitting
from .totals import BatchLoss, Totals

Losses = dict[str, paddle.Tensor]


class RecipeUpdater(ModelUpdater):
    """Accumulates this rank's microbatches, sums over the ranks, and steps every optimizer.

    `losses(batch)` returns the batch's mean losses, and "loss" is minimised. The step weights each
    batch by its number of utterances. `rate(step)` is the learning rate, and `active(step)` names
    the models to update. `before_optimizer` is called in every step, even a skipped one, before
    anything changes a trained tensor. `averages` is the number of moving averages of the weights,
    for which the dry run leaves room.

    If any rank runs out of memory, all ranks compute the step again, in smaller parts.
    """

    def __init__(
        self,
        models: dict[str, paddle.nn.Layer],
        loader: StepLoader,
        *,
        losses: Callable[[dict[str, Any]], Losses],
        optimizer: OptimizerSettings,
        rate: Callable[[int], float],
        active: Callable[[int], Collection[str]],
        frozen: Collection[paddle.Tensor] = (),
        seed: int,
        precision: str,
        summing: Summing = Summing.AFTERWARDS,
        splitting: Splitting | None = None,
        averages: int = 0,
        max_skipped: int = 20,
        before_optimizer: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__()
        self.models = models
        self._guard = StepGuard(max_skipped)
        self._loader = loader
        self._steps: Generator[Step, None, None] | None = None
        # What takes no gradient by itself, such as a running mean, may change all the same.
        self.frozen_parameters = [parameter for parameter in frozen if not parameter.stop_gradient]
        self._trained = {name: freeze(model, frozen) for name, model in models.items()}
        self._device = device.current()
        fused = self._device.has_fused_adam()
        self.optimizers = {
            name: optimizer.build(group, fused) for name, group in self._trained.items()
        }
        self._gradients = gradients_for(self._trained, self.optimizers, precision, summing)
        self.is_sharded = summing is Summing.SHARDED
        self.splitting = splitting or Splitting()
        self._statistics = RunningStatistics(models.values())
        self._state_tensors = optimizer.state_tensors + averages
        self.loss_names: list[str] = []
        self.batch_losses: list[BatchLoss] = []  # of the latest step
        self._before_optimizer = before_optimizer
        self._losses = losses
        self._rate = rate
        self._active = active
        self._clip_norm = optimizer.clip_norm or math.inf
        self._seed = seed
        self._precision = precision
        self._stored_scaler: Mapping[str, Any] | None = None

    def dry_run(self, last_step: int) -> None:
        """Try the batches that need most memory, changing nothing, and split them until they fit.

        It also tells a rank that will get no microbatch what the losses are called.
        """
        with self.reserving_state():
            for batch in self._loader.most_demanding():
                while part := self._first_that_fails(batch, last_step):
                    self.splitting.parts = self.splitting.after_failure(part, self.splitting.parts)

    @contextmanager
    def reserving_state(self) -> Iterator[None]:
        """Hold the memory of the gradients, optimizers, averages and buffers of later steps."""
        gradients = self._gradients
        size = self._state_tensors * gradients.own_bytes() + gradients.buffer_bytes()
        held = []

        def reserve() -> None:
            gradients.begin_step(active=())
            release_freed_memory()  # Paddle has copied each new gradient.
            held.append(paddle.empty([size], "uint8"))

        if not _has_memory_for(reserve):
            needed = (size + gradients.own_bytes()) / MEGABYTE
            raise DoesNotFit(
                f"out of memory before any batch: beside the weights, the gradients and the "
                f"optimizer need {needed:,.0f} MB on {self._device}. {self.splitting.state_cure}"
            )
        try:
            yield
        finally:
            held.clear()

    def fits(self, batch: Batch, step: int) -> bool:
        """Try a forward and a backward pass. It changes nothing, and waits for no other rank."""

        def try_batch() -> None:
            self._gradients.begin_step(active=())
            self.loss_names = list(self._backward(batch, step, 1.0, is_last=False))

        self._statistics.begin_step()
        is_fitting = _has_memory_for(try_batch)
        self._statistics.end_microbatch(0)
        return is_fitting

    def _first_that_fails(self, batch: Batch, step: int) -> Batch | None:
        parts = split(batch, self.splitting.parts)
        return next((part for part in parts if not self.fits(part, step)), None)

    def _use_parts(self, parts: int) -> None:
        self.splitting.parts = parts
        self.splitting.announce(self._statistics.has_any)

    @property
    def updates_per_epoch(self) -> int:
        return len(self._loader)

    def step_at_end_of(self, epochs: int) -> int:
        return self._loader.epochs.step_at_end_of(epochs)

    def close(self) -> None:
        """Stop reading ahead."""
        if self._steps:
            self._steps.close()

    def update(self) -> None:
        super().update()
        report("speed/reader_cost", self.reader_cost)
        report("speed/batch_cost", self.batch_cost)

    def read_batch(self) -> Step:
        # Begun here, since a checkpoint may have moved `state` on since the construction.
        if not self._steps:
            self._steps = self._loader.steps(self.state.iteration)
            self._use_parts(int(ranks.highest([self.splitting.parts])[0]))
        return next(self._steps)

    def _count_batch(self, batch: Step) -> None:
        self.state.epoch = self._loader.epochs_after(self.state.iteration)

    def update_core(self, batch: Step) -> None:
        step = self.state.iteration + 1
        scaler = self._gradients.scaler
        if scaler:
            report("train/loss_scale", scaler.scale)
            totals = scaler.without_overflow(lambda: self._totals(batch, step))
        else:
            totals = self._totals(batch, step)
        rate = self._rate(step)
        for name, value in zip(self.loss_names, totals.losses, strict=True):
            report(f"train/{name}", value)
        report("train/lr", rate)
        report("train/grad_norm", math.hypot(*totals.norms.values()))
        report("speed/samples", batch.utterances)
        report("speed/audio_seconds", batch.seconds)
        self.batch_losses = self._batch_losses(batch, totals)
        self._before_optimizer()
        if self.guard.admits(totals.is_finite, step):
            self._statistics.apply()
            with span("optimizer"):
                self._gradients.clip(totals, self._clip_norm)
                self._gradients.apply(rate)
        if self.guard.skipped:
            report("train/skipped", self.guard.skipped)

    def _batch_losses(self, batch: Step, totals: Totals) -> list[BatchLoss]:
        losses = []
        for rows, weighted in zip(batch.planned, totals.by_microbatch, strict=True):
            examples = self._loader.examples
            numbers = rows[:, 0] % len(examples.utterances)
            mean_seconds = examples.seconds(rows) / len(rows)
            share = len(rows) / batch.utterances
            losses.append(BatchLoss(numbers.tolist(), mean_seconds, weighted / share))
        return losses

    def _totals(self, batch: Step, step: int) -> Totals:
        parts = self.splitting.parts
        while True:
            totals, failed = self._attempt(batch, step, parts)
            if totals:
                self._use_parts(parts)
                return totals
            parts = ranks.each(functools.partial(self.splitting.after_failure, failed, parts))

    def _attempt(self, batch: Step, step: int, parts: int) -> tuple[Totals | None, Batch | None]:
        """The totals, unless any rank has run out of memory; and the part on which this one has."""
        self._statistics.begin_step()
        self._gradients.begin_step(self._active(step))
        losses = {name: paddle.zeros([]) for name in self.loss_names}
        own: dict[int, paddle.Tensor] = {}
        # On CPUs the gradients travel over gloo, and a rank may have far less to do than another.
        with nullcontext() if self._device.is_accelerator else ranks.keep_alive():
            failed = self._accumulate(batch.microbatches, step, parts, losses, own)
        reach(Point.REDUCE_GRADIENTS, step=step)
        with span("reduce"):
            has_failed = paddle.full([], float(bool(failed)))
            # Summed over the ranks, these tell each of them every microbatch's loss.
            zero = paddle.zeros([])
            slots = [own.get(index, zero) for index in range(len(batch.planned))]
            totals = self._gradients.finish([has_failed, *losses.values(), *slots])
        failures, *numbers = totals.losses
        if failures:
            return None, failed
        count = len(losses)
        return Totals(totals.norms, numbers[:count], numbers[count:]), failed

    def _accumulate(
        self,
        microbatches: list[Microbatch],
        step: int,
        part_count: int,
        totals: Losses,
        by_microbatch: dict[int, paddle.Tensor],
    ) -> Batch | None:
        """Add to the gradients and to the losses. Returns the part that has not fitted, if any."""

        def add(index: int, part: Batch, share: float, is_last: bool) -> None:
            losses = self._backward(part, step, share, is_last)
            if not losses.keys() <= totals.keys():
                raise InputError(
                    f"loss() must return the same names on every step: {list(totals)}."
                )
            for name, loss in losses.items():
                totals[name] += loss * share
            by_microbatch[index] = losses["loss"] * share + by_microbatch.get(index, 0)

        for microbatch in microbatches:
            randomness.reseed(self._seed, step, microbatch.index)
            parts = split(microbatch.batch, part_count)
            for part in parts:
                share = microbatch.share * (count_of(part) / count_of(microbatch.batch))
                is_last = microbatch is microbatches[-1] and part is parts[-1]
                work = functools.partial(add, microbatch.index, part, share, is_last)
                is_added = _has_memory_for(work)
                self._statistics.end_microbatch(share)
                if not is_added:
                    return part
        return None

    def _backward(self, batch: Batch, step: int, weight: float, is_last: bool) -> Losses:
        frames, padding = frames_and_padding(batch)
        spans.count(batches=1, frames=frames, padding=padding)
        with span("forward"), self._device.autocast(self._precision):
            tensors = {name: device.upload(value) for name, value in batch.items()}
            losses = self._losses(tensors | {"step": step})
        reach(Point.BACKWARD, step=step, losses=losses)
        with span("backward"):
            self._gradients.add(losses["loss"], weight, is_last)
        return {name: loss.detach().astype("float32").reshape([]) for name, loss in losses.items()}

    def tell(self) -> dict[str, Any]:
        """Nothing: the data and the random numbers follow from the step."""
        return {}

    def counters(self) -> dict[str, Any]:
        state = super().counters()
        scaler = self._gradients.scaler
        if scaler or self._stored_scaler:  # A CPU keeps it for the run's next accelerator.
            state["loss_scaler"] = scaler.state_dict() if scaler else self._stored_scaler
        if self.splitting.parts > 1:
            state["splitting"] = self.splitting.state_dict()
        return state

    @updater_state.built_in
    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().set_state_dict(state_dict)
        self.splitting.set_state_dict(state_dict.get("splitting", {}))
        self._stored_scaler = state_dict.get("loss_scaler")
        if self._gradients.scaler and self._stored_scaler:
            self._gradients.scaler.set_state_dict(self._stored_scaler)


def _has_memory_for(work: Callable[[], None]) -> bool:
    """Do `work`. If it runs out of memory, free what it held, and return False."""
    try:
        work()
    except (MemoryError, RuntimeError, OSError) as error:
        if not device.current().is_out_of_memory(error):
            raise
    else:
        return True
    gc.collect()
    return False
