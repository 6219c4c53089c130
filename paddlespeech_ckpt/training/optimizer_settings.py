"""The optimizers that a recipe can name."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveFloat

from ..config.section import Section

Fraction = Annotated[float, Field(ge=0, lt=1)]


class OptimizerSettings(Section):
    name: str
    lr: PositiveFloat = 1e-3
    """The peak learning rate, which the schedule scales."""
    clip_norm: PositiveFloat | None = 5.0
    """Longer gradients are scaled down to this norm; `null` turns that off."""
    weight_decay: NonNegativeFloat = 0.0
    """An L2 penalty on every parameter."""

    def build(self, parameters: Sequence[Any]) -> Any:
        raise NotImplementedError


class Adam(OptimizerSettings):
    betas: tuple[Fraction, Fraction] = (0.9, 0.98)
    """Decay of the first and the second moment."""
    epsilon: PositiveFloat = 1e-8
    """Added to the denominator."""

    def build(self, parameters: Sequence[Any]) -> Any:
        import paddle

        decay = self.weight_decay or None
        return paddle.optimizer.Adam(self.lr, *self.betas, self.epsilon, parameters, decay)


class AdamW(Adam):
    weight_decay: NonNegativeFloat = 0.01
    """Decoupled decay of matrices and kernels; biases and norms are spared."""

    def build(self, parameters: Sequence[Any]) -> Any:
        import paddle

        decayed = {parameter.name for parameter in parameters if parameter.ndim > 1}
        return paddle.optimizer.AdamW(
            *(self.lr, *self.betas, self.epsilon, parameters, float(self.weight_decay)),
            apply_decay_param_fun=decayed.__contains__,
        )


class SGD(OptimizerSettings):
    momentum: Fraction = 0.9
    """0 gives plain gradient descent."""

    def build(self, parameters: Sequence[Any]) -> Any:
        import paddle

        decay = self.weight_decay or None
        return paddle.optimizer.Momentum(self.lr, self.momentum, parameters, weight_decay=decay)


OPTIMIZERS: dict[str, type[OptimizerSettings]] = {"adamw": AdamW, "adam": Adam, "sgd": SGD}
