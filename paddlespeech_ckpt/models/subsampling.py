"""The convolutional front end of the recognisers."""

import paddle.nn.functional as F
from paddle import Tensor, nn

from .layers import TimeConv
from .masks import zero_padding


class Subsampling(nn.Layer):
    """Two convolutions over time that turn n frames into ceil(n / factor)."""

    def __init__(self, features: int, width: int, factor: int) -> None:
        super().__init__()
        self.strides = (2, 2) if factor == 4 else (factor, 1)
        self.convolutions = nn.LayerList(
            TimeConv(inputs, width, 5, stride=stride, gain=2**0.5)
            for inputs, stride in zip((features, width), self.strides, strict=True)
        )

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """[batch, frames, features], [batch] -> [batch, fewer frames, width], [batch]."""
        for number, stride in enumerate(self.strides):
            x = F.relu(self.convolutions[number](zero_padding(x, lengths)))
            lengths = (lengths + (stride - 1)) // stride
        return x, lengths
