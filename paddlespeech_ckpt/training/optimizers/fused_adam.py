"""AdamW that updates many tensors in one kernel. A call for each would cost more than its work."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import paddle

from ...distributed import ownership
from .state import create_slots, rate_factor

_CHUNK_SIZE = 1 << 16  # elements for one block of threads


class FusedAdamW(paddle.optimizer.AdamW):
    """It has the state of `paddle.optimizer.AdamW`, so each resumes the other's checkpoints.

    Every parameter that this rank updates needs a gradient on every step: the kernel uses the
    first tensor's step count for all of them.
    """

    @paddle.no_grad()
    def step(self) -> None:
        parameters = self._parameter_list
        if not self._accumulators:
            create_slots(self, parameters)
        self._create_global_learning_rate()
        decays = self._apply_decay_param_fun or (lambda name: True)
        alike = defaultdict(list)
        for parameter in filter(ownership.is_updated_here, parameters):
            weight_decay = self._weight_decay if decays(parameter.name) else 0.0
            alike[weight_decay, rate_factor(parameter), parameter.dtype].append(parameter)
        for (weight_decay, factor, _), group in alike.items():
            self._update(group, weight_decay, self._global_learning_rate() * factor)

    def _update(
        self, parameters: Sequence[paddle.Tensor], weight_decay: float, rate: paddle.Tensor
    ) -> None:
        def slot(name: str) -> list[paddle.Tensor]:
            return [self._accumulators[name][parameter.name] for parameter in parameters]

        arguments: dict[str, Any] = {
            "params": parameters,
            "grads": list(map(self._gradient_of, parameters)),
            "learning_rate": rate,
            "moments1": slot("moment1"),
            "moments2": slot("moment2"),
            "moments2_max": None,
            "beta1_pows": slot("beta1_pow_acc"),
            "beta2_pows": slot("beta2_pow_acc"),
            "master_params": None,
            "skip_update": None,
            "beta1": self._beta1,
            "beta2": self._beta2,
            "epsilon": self._epsilon,
            "chunk_size": _CHUNK_SIZE,
            "weight_decay": weight_decay,
            "use_adamw": True,
            "multi_precision": False,
            "use_global_beta_pow": False,
            "amsgrad": False,
        }
        if not hasattr(self, "_amsgrad"):  # Paddle 2.6
            del arguments["moments2_max"], arguments["amsgrad"]
        paddle._C_ops.fused_adam_(*arguments.values())  # it takes no keywords

    def _gradient_of(self, parameter: paddle.Tensor) -> paddle.Tensor:
        """With the penalty that a `ParamAttr` may ask for, as Paddle's own `step` adds it."""
        if parameter.regularizer is None:
            return parameter.grad
        return self._create_regularization_of_grad(parameter, parameter.grad)
