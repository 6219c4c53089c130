"""The convolutional front end of the recognisers."""

import paddle.nn.functional as F
from paddle import Tensor, nn

from .masks import zero_padding


class Subsampling(nn.Layer):
    """Two convolutions over time that turn n frames into ceil(n / factor)."""

    def __init__(self, features: int, width: int, factor: int) -> None:
        super().__init__()
        self.strides = (2, 2) if factor == 4 else (factor, 1)
        self.convolutions = nn.LayerList(
            nn.Conv1D(inputs, width, kernel_size=5, stride=stride, padding=2)
            for inputs, stride in zip((features, width), self.strides, strict=True)
        )

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """[batch, frames, features], [batch] -> [batch, fewer frames, width], [batch]."""
        for number, stride in enumerate(self.strides):
            x = self.convolutions[number](zero_padding(x, lengths).transpose([0, 2, 1]))
            x = F.relu(x).transpose([0, 2, 1])
            lengths = (lengths + (stride - 1)) // stride
        return x, lengths
