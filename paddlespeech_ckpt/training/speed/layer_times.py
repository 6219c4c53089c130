"""Divides the time of the forward and backward passes among the layers."""

import functools
import time
import weakref
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from paddle import Tensor, nn

from ...devices import device
from ...devices.spans import Listener, listening

PASSES = ("forward", "backward")
OUTSIDE = "(outside the layers)"  # such as the loss
_LISTS = (nn.LayerList, nn.Sequential)


class LayerTimes(Listener):
    """A row's time does not include that of the rows below it. The blocks of a list share rows.

    A backward pass calls no layer. So each tensor that enters or leaves a layer gets a hook, which
    gives the time from its gradient on to the layer that made it. Where the graph branches, Paddle
    takes turns between the branches, and a little time goes to a neighbour.
    """

    def __init__(self) -> None:
        self.seconds: dict[tuple[str, str], float] = defaultdict(float)  # by (row, pass)
        self._pass: str | None = None
        self._row = OUTSIDE
        self._callers: list[str] = []
        self._since = 0.0
        self._hooked: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()

    @contextmanager
    def watching(self, models: Mapping[str, nn.Layer]) -> Iterator[None]:
        """Time these networks within the block. Their results stay the same."""
        timed = {
            id(layer): (row, layer)
            for name, model in models.items()
            for row, layer in _rows(model, f"{name}." if len(models) > 1 else "")
        }
        with listening(self), ExitStack() as hooks:
            for row, layer in timed.values():
                before = layer.register_forward_pre_hook(functools.partial(self._enter, row))
                after = layer.register_forward_post_hook(self._leave)
                hooks.callback(before.remove)
                hooks.callback(after.remove)
            yield

    def begin(self, name: str) -> None:
        if name in PASSES:
            self._pass = name
            self._row = OUTSIDE
            self._callers.clear()
            self._since = time.perf_counter()

    def end(self, name: str) -> None:
        if name in PASSES:
            self._charge()
            self._pass = None

    def _enter(self, row: str, layer: nn.Layer, inputs: Any) -> None:
        if self._pass:
            self._hook(inputs)
            self._callers.append(self._row)
            self._turn_to(row)

    def _leave(self, layer: nn.Layer, inputs: Any, outputs: Any) -> None:
        if self._pass:
            self._hook(outputs)
            self._turn_to(self._callers.pop())

    def _hook(self, value: Any) -> None:
        """Mark the tensors in `value` as the current layer's, unless they are another's."""
        if isinstance(value, tuple | list):
            for member in value:
                self._hook(member)
        elif isinstance(value, Tensor) and not value.is_leaf and id(value) not in self._hooked:
            self._hooked[id(value)] = value
            maker = self._row
            if not value.stop_gradient:
                value.register_hook(lambda gradient: self._turn_to(maker))

    def _turn_to(self, row: str) -> None:
        if row != self._row:
            device.current().wait()
            self._charge()
            self._row = row

    def _charge(self) -> None:
        now = time.perf_counter()
        if self._pass:
            self.seconds[self._row, self._pass] += now - self._since
        self._since = now


def _rows(parent: nn.Layer, prefix: str, is_block: bool = False) -> Iterator[tuple[str, nn.Layer]]:
    """Each layer below `parent`, with its row. The rows go down to the parts of a block."""
    for name, layer in parent.named_children():
        is_member = isinstance(parent, _LISTS) and name.isdigit()
        row = prefix + ("*" if is_member else name)
        if is_block:
            yield from ((row, inner) for inner in layer.sublayers(include_self=True))
        else:
            yield row, layer
            yield from _rows(layer, f"{row}.", is_member and not isinstance(layer, _LISTS))
