"""The optimizers that a recipe can name."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from pydantic import Field, NonNegativeFloat, PositiveFloat

from ...config.rules import OnResume
from ...config.section import Section

Fraction = Annotated[float, Field(ge=0, lt=1)]


class ParameterGroup(Section):
    layers: tuple[str, ...] = Field(min_length=1)
    """Patterns as in `train.freeze`. One may begin with a network's name, or be just that."""
    lr: PositiveFloat
    """Their peak learning rate."""

    @property
    def name(self) -> str:
        """What the logs call it."""
        return "+".join(self.layers)


class OptimizerSettings(Section):
    name: Annotated[str, OnResume.REFUSE]
    lr: PositiveFloat = 1e-3
    """The peak learning rate, which the schedule scales."""
    groups: tuple[ParameterGroup, ...] = ()
    """Layers or networks with a rate of their own: `[{layers: [discriminator], lr: 1e-4}]`."""
    clip_norm: PositiveFloat | None = 5.0
    """Longer gradients are scaled down to this norm; `null` turns that off."""
    weight_decay: NonNegativeFloat = 0.0
    """An L2 penalty on every parameter."""

    state_tensors: ClassVar[int]  # how many of each parameter's size a device needs room for

    def stored_tensors(self, parameter: Any) -> int:
        """How many of them outlast a step, and so are part of a checkpoint."""
        return self.state_tensors

    def build(self, parameters: Sequence[Any], fused: bool = False) -> Any:
        """Paddle's optimizer. With `fused`, it updates many tensors in each call of a kernel."""
        raise NotImplementedError


class Adam(OptimizerSettings):
    betas: tuple[Fraction, Fraction] = (0.9, 0.98)
    """Decay of the first and the second moment."""
    epsilon: PositiveFloat = 1e-8
    """Added to the denominator."""

    state_tensors = 2

    def build(self, parameters: Sequence[Any], fused: bool = False) -> Any:
        import paddle

        from .fused_adam import FusedAdamW

        common = (self.lr, *self.betas, self.epsilon, parameters)
        if fused and not self.weight_decay:  # without decay, Adam and AdamW are the same
            return FusedAdamW(*common, weight_decay=0.0)
        return paddle.optimizer.Adam(*common, self.weight_decay or None, use_multi_tensor=fused)


class AdamW(Adam):
    weight_decay: NonNegativeFloat = 0.01
    """Decoupled decay of matrices and kernels; biases and norms are spared."""

    def build(self, parameters: Sequence[Any], fused: bool = False) -> Any:
        import paddle

        from .fused_adam import FusedAdamW

        optimizer_class = FusedAdamW if fused else paddle.optimizer.AdamW
        return optimizer_class(**self._arguments(parameters))

    def _arguments(self, parameters: Sequence[Any]) -> dict[str, Any]:
        decayed = {parameter.name for parameter in parameters if parameter.ndim > 1}
        return {
            "learning_rate": self.lr,
            "beta1": self.betas[0],
            "beta2": self.betas[1],
            "epsilon": self.epsilon,
            "parameters": parameters,
            "weight_decay": float(self.weight_decay),
            "apply_decay_param_fun": decayed.__contains__,
        }


class Muon(AdamW):
    """Muon for matrices and kernels, and AdamW for the rest and for tables of tokens."""

    momentum: Fraction = 0.95
    """Decay of the matrices' momentum."""

    def stored_tensors(self, parameter: Any) -> int:
        from . import muon

        return 1 if muon.is_matrix(parameter) else self.state_tensors

    def build(self, parameters: Sequence[Any], fused: bool = False) -> Any:
        from . import muon

        optimizer_class = muon.FusedMuon if fused else muon.Muon
        return optimizer_class(self.momentum, **self._arguments(parameters))


class SGD(OptimizerSettings):
    momentum: Fraction = 0.9
    """0 gives plain gradient descent."""

    state_tensors = 1

    def build(self, parameters: Sequence[Any], fused: bool = False) -> Any:
        import paddle

        decay = self.weight_decay or None
        return paddle.optimizer.Momentum(
            self.lr, self.momentum, parameters, weight_decay=decay, use_multi_tensor=fused
        )


OPTIMIZERS: dict[str, type[OptimizerSettings]] = {
    "adamw": AdamW,
    "adam": Adam,
    "muon": Muon,
    "sgd": SGD,
}
