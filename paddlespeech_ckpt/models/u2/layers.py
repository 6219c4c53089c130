"""The layers that U2's encoder and decoder share."""

from collections.abc import Callable

import paddle
from paddle import Tensor, nn

from ...modules.layers import Dropout, LayerNorm, Linear
from ...modules.transformer import angles


def layer_norm(width: int) -> nn.Layer:
    return LayerNorm(width, epsilon=1e-12)


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """[length] -> [length, width], with sines and cosines taking turns."""
    frequencies = angles(2, width)[1:]  # the angles of position 1
    table = positions.astype("float32").unsqueeze(1) * frequencies
    return paddle.stack([table.sin(), table.cos()], axis=2).reshape([-1, width])


class FeedForward(nn.Layer):
    def __init__(
        self, width: int, inner: int, activation: Callable[[Tensor], Tensor], dropout: float
    ) -> None:
        super().__init__()
        self.norm = layer_norm(width)
        self.expand, self.contract = Linear(width, inner), Linear(inner, width)
        self.activation = activation
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        x = self.dropout(self.activation(self.expand(self.norm(x))))
        return self.dropout(self.contract(x))
