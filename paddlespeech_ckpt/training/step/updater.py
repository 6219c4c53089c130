"""The step of every recipe. It does the same arithmetic on any number of ranks."""

import math
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import paddle

from ...data.batching.loader import Microbatch, Step, StepLoader
from ...devices import device, randomness
from ...devices.spans import span
from ...distributed import ranks
from ...errors import InputError
from ...fault_points import Point, reach
from ..guard import StepGuard
from ..model_updater import ModelUpdater
from ..optimizers.settings import OptimizerSettings
from ..reporter import report
from ..state import updater_state
from .batch_norm import RunningStatistics
from .freezing import freeze
from .gradients import Gradients
from .totals import Totals

Losses = dict[str, paddle.Tensor]


class RecipeUpdater(ModelUpdater):
    """Accumulates this rank's microbatches, sums over the ranks, and steps every optimizer.

    `losses(batch)` returns the batch's mean losses, and "loss" is minimised. The step weights each
    batch by its number of utterances. `rate(step)` is the learning rate, and `active(step)` names
    the models to update. `before_optimizer` is called in every step, even a skipped one, before
    anything changes a trained tensor. `overlap` lets an accelerator sum the gradients during the
    backward pass, which must then visit each parameter only once.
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
        overlap: bool = False,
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
        self._gradients = Gradients(self._trained, precision, overlap)
        self._statistics = RunningStatistics(models.values())
        self._state_tensors = optimizer.state_tensors
        self.loss_names: list[str] = []
        self._before_optimizer = before_optimizer
        self._losses = losses
        self._rate = rate
        self._active = active
        self._clip_norm = optimizer.clip_norm or math.inf
        self._seed = seed
        self._precision = precision
        self._stored_scaler: Mapping[str, Any] | None = None

    def dry_run(self, last_step: int) -> None:
        """Try the batches that need most memory, changing nothing, so that a lack shows at once.

        It also tells a rank that will get no microbatch what the losses are called.
        """
        self._statistics.begin_step()
        with _explaining_out_of_memory():
            self._gradients.begin_step(active=())
        size = sum(math.prod(p.shape) for group in self._trained.values() for p in group)
        with _explaining_out_of_memory():
            room_for_optimizers = paddle.empty([self._state_tensors * size])
        for batch in self._loader.most_demanding():
            self.loss_names = list(self._backward(batch, last_step, 1.0, is_last=False))
        del room_for_optimizers
        self._statistics.end_microbatch(0)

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
        self._steps = self._steps or self._loader.steps(self.state.iteration)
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
        self._before_optimizer()
        if self.guard.admits(totals.is_finite):
            self._statistics.apply()
            with span("optimizer"):
                self._step(totals, rate)
        if self.guard.skipped:
            report("train/skipped", self.guard.skipped)

    def _totals(self, batch: Step, step: int) -> Totals:
        self._statistics.begin_step()
        self._gradients.begin_step(self._active(step))
        # On CPUs the gradients travel over gloo, and a rank may have far less to do than another.
        with nullcontext() if self._device.is_accelerator else ranks.keep_alive():
            losses = self._accumulate(batch.microbatches, step)
        reach(Point.REDUCE_GRADIENTS, step=step)
        with span("reduce"):
            return self._gradients.finish(list(losses.values()))

    def _accumulate(self, microbatches: list[Microbatch], step: int) -> Losses:
        totals = {name: paddle.zeros([]) for name in self.loss_names}
        for microbatch in microbatches:
            randomness.reseed(self._seed, step, microbatch.index)
            is_last = microbatch is microbatches[-1]
            losses = self._backward(microbatch.batch, step, microbatch.share, is_last)
            self._statistics.end_microbatch(microbatch.share)
            if not losses.keys() <= totals.keys():
                raise InputError(
                    f"loss() must return the same names on every step: {list(totals)}."
                )
            for name, loss in losses.items():
                totals[name] += loss * microbatch.share
        return totals

    def _backward(
        self, batch: Mapping[str, Any], step: int, weight: float, is_last: bool
    ) -> Losses:
        with _explaining_out_of_memory():
            with span("forward"), self._device.autocast(self._precision):
                tensors = {name: device.upload(value) for name, value in batch.items()}
                losses = self._losses(tensors | {"step": step})
            reach(Point.BACKWARD, step=step, losses=losses)
            with span("backward"):
                self._gradients.add(losses["loss"], weight, is_last)
        return {name: loss.detach().astype("float32").reshape([]) for name, loss in losses.items()}

    def _step(self, totals: Totals, rate: float) -> None:
        self._gradients.clip(totals, self._clip_norm)
        for name in totals.norms:
            self.optimizers[name].set_lr(rate)
            self.optimizers[name].step()

    def tell(self) -> dict[str, Any]:
        """Nothing: the data and the random numbers follow from the step."""
        return {}

    def counters(self) -> dict[str, Any]:
        state = super().counters()
        scaler = self._gradients.scaler
        if scaler or self._stored_scaler:  # A CPU keeps it for the run's next accelerator.
            state["loss_scaler"] = scaler.state_dict() if scaler else self._stored_scaler
        return state

    @updater_state.built_in
    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().set_state_dict(state_dict)
        self._stored_scaler = state_dict.get("loss_scaler")
        if self._gradients.scaler and self._stored_scaler:
            self._gradients.scaler.set_state_dict(self._stored_scaler)


@contextmanager
def _explaining_out_of_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError, OSError) as error:
        if not device.current().is_out_of_memory(error):
            raise
        raise InputError(
            "out of memory on one microbatch. Lower data.batch_seconds, and raise "
            "train.microbatches to keep the size of a step. A run with checkpoints goes on from "
            "the same place with the new values."
        ) from error
