"""An optimizer's state by parameter path, and its learning rate across a restart.

Paddle keys that state by names such as `linear_0.w_0_moment1_0`, whose counters depend on all
that the process has built before. Translating them needs a few of Paddle's private attributes,
which are the same in 2.6 and 3.x and are touched only in this package.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import paddle
from paddle.optimizer import Optimizer
from paddle.optimizer.lr import LRScheduler, ReduceOnPlateau

from ...devices.weights import weights_of
from ...distributed import ownership


def _inner(optimizer: Any) -> Optimizer:
    return getattr(optimizer, "_inner_opt", optimizer)  # fleet wraps optimizers


def parameters_of(optimizer: Any) -> list[paddle.Tensor]:
    """The parameters that an optimizer trains."""
    parameters: list[paddle.Tensor] = []
    for entry in _inner(optimizer)._parameter_list or []:  # a parameter, or a group of them
        parameters.extend(entry["params"] if isinstance(entry, dict) else [entry])
    return parameters


class SlotNames:
    """Translates between Paddle's names and `MODEL/PATH/SLOT`, such as `main/fc.bias/moment1`."""

    def __init__(self, models: Mapping[str, Any], optimizers: Mapping[str, Any]) -> None:
        self._optimizers = {name: _inner(optimizer) for name, optimizer in optimizers.items()}
        self._paths: dict[str, str] = {}
        for owner, model in models.items():
            for path, tensor in weights_of(model).items():
                self._paths.setdefault(tensor.name, f"{owner}/{path}")
        for owner, optimizer in self._optimizers.items():
            for number, parameter in enumerate(parameters_of(optimizer)):
                self._paths.setdefault(parameter.name, f"{owner}/#{number}")

    def trained_parameters(self) -> dict[str, paddle.Tensor]:
        trained = (p for optimizer in self._optimizers.values() for p in parameters_of(optimizer))
        return {self._paths[p.name]: p for p in trained}

    def to_paths(self, state: Any) -> Any:
        """Rename Paddle's names in `state` to paths."""
        names = {name: path for slots in self._slots() for name, path in slots.items()}
        return _rename(state, [names], self._masters())

    def to_names(self, state: Any) -> Any:
        """Rename the paths in `state` to Paddle's names.

        This also creates the optimizers' tensors, which Paddle would only do at the first step.
        """
        owners = {key.rpartition("/")[0] for key in _keys(state)}
        for optimizer in self._optimizers.values():
            if wanted := [p for p in parameters_of(optimizer) if self._paths[p.name] in owners]:
                create_slots(optimizer, wanted)
        tables = [{path: name for name, path in slots.items()} for slots in self._slots()]
        return _rename(state, tables, {path: name for name, path in self._masters().items()})

    def _slots(self) -> Iterator[dict[str, str]]:
        for optimizer in self._optimizers.values():
            masters = getattr(optimizer, "_master_weights", {})
            owners = {master.name: name for name, master in masters.items()}
            yield {
                tensor.name: f"{self._paths[owners.get(name, name)]}/{slot}"
                for slot, tensors in optimizer._accumulators.items()
                for name, tensor in tensors.items()
            }

    def _masters(self) -> dict[str, str]:
        return {name: f"{path}/master" for name, path in self._paths.items()}


def create_slots(optimizer: Optimizer, parameters: list[paddle.Tensor]) -> None:
    """Create an optimizer's state for `parameters` now, and not at its first step."""
    optimizer.helper = paddle.base.layer_helper.LayerHelper(type(optimizer).__name__)
    optimizer._accumulators_holder = {}
    block = paddle.base.framework.default_main_program().global_block()
    for parameter in parameters:  # one by one, because a shard's device has no room for all
        optimizer._create_accumulators(block, [parameter])
        for slot in optimizer._accumulators.values():
            if parameter.name in slot:
                ownership.leave_to_owner(slot[parameter.name], parameter)


def slot_tensors(optimizer: Any) -> dict[str, paddle.Tensor]:
    """The live tensors of an optimizer's state, by Paddle's names."""
    return {t.name: t for slot in _inner(optimizer)._accumulators.values() for t in slot.values()}


def slot_identities(optimizer: Any) -> list[int]:
    """The `id` of each tensor of an optimizer's state. It is far quicker than `slot_tensors`."""
    return [id(t) for slot in _inner(optimizer)._accumulators.values() for t in slot.values()]


def _keys(state: Any) -> Iterator[str]:
    if isinstance(state, Mapping):
        yield from (key for key in state if isinstance(key, str))
        state = list(state.values())
    if type(state) in (list, tuple):
        for item in state:
            yield from _keys(item)


def _rename(state: Any, tables: list[dict[str, str]], masters: dict[str, str]) -> Any:
    """Rename keys anywhere in `state`, since a user's `state_dict` may nest them as it likes."""
    if type(state) in (list, tuple):
        return type(state)(_rename(item, tables, masters) for item in state)
    if not isinstance(state, Mapping):
        return state
    # Two optimizers may train one parameter. Use the table whose keys match the mapping's best.
    table = min(tables, key=lambda table: _mismatch(table, state), default={})
    renamed = {}
    for key, item in state.items():
        inner_tables = [masters] if key == "master_weights" else tables
        renamed[table.get(key, key)] = _rename(item, inner_tables, masters)
    return renamed


def _mismatch(table: Mapping[str, str], state: Mapping[str, Any]) -> float:
    """Counts the keys that only one of the two has, with a preference for larger tables."""
    return len(table.keys() ^ state.keys()) - len(table) / 2


def rate_of(optimizer: Any) -> Any:
    """An optimizer's learning rate: a number or a scheduler."""
    return _inner(optimizer)._learning_rate


def set_rate_factor(parameter: paddle.Tensor, factor: float) -> None:
    """Have optimizers multiply their learning rate by `factor` for this parameter."""
    parameter.optimize_attr["learning_rate"] = factor


def rate_factor(parameter: paddle.Tensor) -> float:
    return parameter.optimize_attr["learning_rate"]


def mark_as_table(parameter: paddle.Tensor) -> None:
    """Say that a parameter has a row for each token or speaker. Muon leaves it to AdamW."""
    parameter.optimize_attr["is_table"] = True


def is_table(parameter: paddle.Tensor) -> bool:
    return parameter.optimize_attr.get("is_table", False)


def describe_rate(rate: Any) -> Any:
    """A rate's settings and state. A scheduler's own `state_dict` omits some of both."""
    if not isinstance(rate, LRScheduler):
        return float(rate)
    described: dict[str, Any] = {"kind": type(rate).__name__}
    for name, value in vars(rate).items():
        if isinstance(value, LRScheduler):
            described[name] = describe_rate(value)
        elif _is_plain_value(value):
            described[name] = value
    return described


def _is_plain_value(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(item, int | float) for item in value)
    return isinstance(value, int | float | str | None)


def restore_scheduler(scheduler: LRScheduler, described: Mapping[str, Any]) -> None:
    for name, value in described.items():
        if isinstance(value, Mapping):
            restore_scheduler(getattr(scheduler, name), value)
        elif name != "kind":
            setattr(scheduler, name, value)


def fast_forward(scheduler: LRScheduler, old: Mapping[str, Any]) -> None:
    """Bring a scheduler with new settings to the step that the `old` one had reached."""
    if isinstance(scheduler, ReduceOnPlateau):
        progress = {key: old[key] for key in scheduler.state_dict() if key in old}
        restore_scheduler(scheduler, progress)
        scheduler.last_lr = scheduler.base_lr * old["last_lr"] / old["base_lr"]
        return
    for _ in range(old["last_epoch"] - scheduler.last_epoch):
        scheduler.step()
