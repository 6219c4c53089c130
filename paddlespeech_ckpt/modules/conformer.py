"""The parts of a Conformer's encoder (Gulati et al. 2020, arXiv 2005.08100)."""

import paddle.nn.functional as F
from paddle import Tensor, nn

from .layers import Dropout, LayerNorm, Linear, Silu, TimeConv, silu
from .masks import zero_padding


def feed_forward(width: int, inner: int, dropout: float, bias: bool = True) -> nn.Layer:
    return nn.Sequential(
        LayerNorm(width),
        Linear(width, inner, bias_attr=None if bias else False),
        Silu(),
        Linear(inner, width, bias_attr=None if bias else False),
        Dropout(dropout),
    )


class Convolution(nn.Layer):
    """The convolution module.

    By default it uses LayerNorm in place of the paper's BatchNorm, whose result depends on the
    batch and the rank.
    """

    def __init__(
        self, width: int, kernel: int, inner_norm: type[nn.Layer] = LayerNorm, bias: bool = True
    ) -> None:
        super().__init__()
        self.norm = LayerNorm(width)
        self.inner_norm = inner_norm(width)
        self.gate = Linear(width, 2 * width, bias_attr=None if bias else False)
        self.depthwise = TimeConv(width, width, kernel, depthwise=True, bias=bias)
        self.output = Linear(width, width, bias_attr=None if bias else False)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        x = self.depthwise(zero_padding(F.glu(self.gate(self.norm(x))), lengths))
        return self.output(silu(self.inner_norm(x)))


class ConformerBlock(nn.Layer):
    """Attention and a convolution, between two halves of a feed-forward layer."""

    def __init__(
        self,
        before: nn.Layer,
        after: nn.Layer,
        attention: nn.Layer,
        convolution: Convolution,
        dropout: float,
    ) -> None:
        super().__init__()
        width = convolution.output.weight.shape[1]
        self.before = before
        self.after = after
        self.attention_norm = LayerNorm(width)
        self.norm = LayerNorm(width)
        self.attention = attention
        self.convolution = convolution
        self.dropout = Dropout(dropout)

    def begin_with_convolution_alone(self) -> None:
        """Set the other branches to zero. A fresh model then finds an alignment much sooner."""
        for last in (self.before[3], self.attention.output, self.after[3]):
            nn.initializer.Constant(0)(last.weight)

    def forward(self, x: Tensor, lengths: Tensor, bias: Tensor) -> Tensor:
        x = x + 0.5 * self.before(x)
        y = self.attention_norm(x)
        x = x + self.dropout(self.attention(y, y, bias))
        x = x + self.dropout(self.convolution(x, lengths))
        return self.norm(x + 0.5 * self.after(x))
