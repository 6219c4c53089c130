"""The layers that U2's encoder and decoder share."""

from collections.abc import Callable

from paddle import Tensor, nn

from ...modules.layers import Dropout, LayerNorm, Linear


def layer_norm(width: int) -> nn.Layer:
    return LayerNorm(width, epsilon=1e-12)


class FeedForward(nn.Layer):
    def __init__(
        self, width: int, inner: int, activation: Callable[[Tensor], Tensor], dropout: float
    ) -> None:
        super().__init__()
        self.norm = layer_norm(width)
        self.expand = Linear(width, inner)
        self.contract = Linear(inner, width)
        self.activation = activation
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        x = self.dropout(self.activation(self.expand(self.norm(x))))
        return self.dropout(self.contract(x))
