"""Freezing parameters, with care for the layers whose gradients Paddle then gets wrong."""

import types
from collections.abc import Collection

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from .batch_norm import freeze_statistics


def freeze(model: nn.Layer, frozen: Collection[Tensor]) -> list[Tensor]:
    """Spare the frozen parameters their gradients, and return those that are trained."""
    names = {parameter.name for parameter in frozen}
    layers = model.sublayers(include_self=True)
    freeze_statistics(model, names)
    # Paddle's recurrent layers fail in the backward pass unless their weights take a gradient.
    recurrent = [layer for layer in layers if isinstance(layer, nn.layer.rnn.RNNBase)]
    needed = {parameter.name for layer in recurrent for parameter in layer.parameters()}
    for parameter in model.parameters():
        parameter.stop_gradient |= parameter.name in names - needed
    for layer in layers:
        is_plain = getattr(layer.forward, "__func__", None) is nn.LayerNorm.forward
        if is_plain and layer.weight is not None and layer.weight.stop_gradient:
            layer.forward = types.MethodType(_plain_forward, layer)
    return [p for p in model.parameters() if not p.stop_gradient and p.name not in names]


def layer_norm(layer: nn.LayerNorm, x: Tensor, epsilon: float) -> Tensor:
    """Paddle's LayerNorm, with the right gradient for `x` also when the scale is frozen.

    The CPU's backward kernel treats a scale that takes no gradient as all ones. So it gets a
    stand-in that takes one, which is thrown away.
    """
    scale = layer.weight
    if paddle.in_dynamic_mode() and scale.stop_gradient and not x.stop_gradient:
        scale = scale.detach()
        scale.stop_gradient = False
    return F.layer_norm(x, layer._normalized_shape, scale, layer.bias, epsilon)


def _plain_forward(layer: nn.LayerNorm, input: Tensor) -> Tensor:
    return layer_norm(layer, input, layer._epsilon)
