"""LoRA (Hu et al. 2021, arXiv 2106.09685): train a low-rank update beside each frozen matrix."""

import paddle
from paddle import Tensor, nn

from ..checkpoint.lora import DOWN, SCALE, UP
from .precision import cast


def add_adapter(layer: nn.Linear, rank: int, alpha: float) -> None:
    """Add `alpha / rank * x @ down @ up` to a layer's output.

    `up` starts at zero, so the layer's output is unchanged at first.
    """
    inputs, outputs = layer.weight.shape
    bound = inputs**-0.5
    down = layer.create_parameter([inputs, rank], nn.initializer.Uniform(-bound, bound))
    up = layer.create_parameter([rank, outputs], nn.initializer.Constant(0))
    layer.add_parameter(DOWN, down)
    layer.add_parameter(UP, up)
    # Stored with the weights, so that a checkpoint can be merged without its recipe.
    layer.register_buffer(SCALE, paddle.full([1], alpha / rank, "float32"))
    plain_forward = layer.forward

    def forward(x: Tensor) -> Tensor:
        y = plain_forward(x)
        update = paddle.matmul(paddle.matmul(x.flatten(0, -2), down) * (alpha / rank), up)
        return y + cast(update, y.dtype).reshape(y.shape)

    layer.forward = forward


def has_adapter(layer: nn.Layer) -> bool:
    return hasattr(layer, DOWN)


def remove_adapters(network: nn.Layer) -> None:
    """Make the layers plain again, so that the network can take merged weights."""
    for layer in network.sublayers():
        if has_adapter(layer):
            for name in (DOWN, UP, SCALE, "forward"):
                delattr(layer, name)
