"""Training state that an updater's `state_dict` leaves out.

That is the full state of its learning rates, its loss scalers, and parameters outside its models.
"""

from collections.abc import Mapping
from typing import Any

import paddle
from paddle.optimizer.lr import LRScheduler

from ...devices.weights import assign, weights_of
from ...terminal import log
from ..optimizers.state import (
    describe_rate,
    fast_forward,
    parameters_of,
    rate_of,
    restore_scheduler,
)
from ..updater import UpdaterBase
from .updater_state import optimizers_of, parts_of, slot_names


class Attachments:
    """Create it before anything is restored, so that it sees the rates that the script sets."""

    def __init__(self, updater: UpdaterBase) -> None:
        self._updater = updater
        self._optimizers = optimizers_of(updater)
        self._configured_rates = self._describe_rates()
        self._outside: dict[str, paddle.Tensor] = {}
        self._outside_found_for: list[int] = []  # the identities of the models and parameters

    def state_dict(self) -> dict[str, Any]:
        scalers = parts_of(self._updater, paddle.amp.GradScaler)
        return {
            "rates_asked": self._configured_rates,
            "rates": self._describe_rates(),
            "scalers": {name: scaler.state_dict() for name, scaler in scalers.items()},
            "parameters": self._parameters_outside_models(),
        }

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, scaler in parts_of(self._updater, paddle.amp.GradScaler).items():
            if saved := state["scalers"].get(name):
                scaler.load_state_dict(saved)
        for name, parameter in self._parameters_outside_models().items():
            if name in state["parameters"]:
                assign(parameter, state["parameters"][name])
        for name, rate in self._rates().items():
            if name in state["rates"]:
                self._restore_rate(name, rate, state["rates_asked"][name], state["rates"][name])

    def _restore_rate(self, name: str, rate: Any, saved_settings: Any, saved: Any) -> None:
        if self._configured_rates[name] == saved_settings:
            if isinstance(rate, LRScheduler):
                restore_scheduler(rate, saved)
            else:
                self._optimizers[name].set_lr(saved)
            return
        if isinstance(rate, LRScheduler):
            restore_scheduler(rate, self._configured_rates[name])
            at_this_step = {"last_epoch": self._updater.state.iteration, "last_lr": 1, "base_lr": 1}
            fast_forward(rate, saved if isinstance(saved, dict) else at_this_step)
        log.info("The learning rate of '%s' was changed, and the new one applies.", name)

    def _rates(self) -> dict[str, Any]:
        rates = {name: rate_of(optimizer) for name, optimizer in self._optimizers.items()}
        schedulers = parts_of(self._updater, LRScheduler)
        unattached = {name: rate for name, rate in schedulers.items() if rate not in rates.values()}
        return rates | unattached

    def _describe_rates(self) -> dict[str, Any]:
        return {name: describe_rate(rate) for name, rate in self._rates().items()}

    def _parameters_outside_models(self) -> dict[str, paddle.Tensor]:
        """Parameters that an optimizer trains and `updater.models` does not list."""
        listed = getattr(self._updater, "models", {}).values()
        identities = [id(model) for model in listed]
        for optimizer in optimizers_of(self._updater).values():
            identities += map(id, parameters_of(optimizer))
        if identities != self._outside_found_for:  # The search would add much to a save's stall.
            covered = {tensor.name for model in listed for tensor in weights_of(model).values()}
            trained = slot_names(self._updater).trained_parameters()
            self._outside = {path: t for path, t in trained.items() if t.name not in covered}
            self._outside_found_for = identities
        return self._outside
