"""U2's front end: two unpadded 3x3 convolutions of stride 2, and a linear layer."""

import numpy as np
import paddle
import paddle.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view
from paddle import Tensor, nn

from ...devices.device import host_tensor
from ...modules.kernels import cpu as cpu_forms
from ...modules.layers import Linear

_TAPS = 9
_BLOCK_VALUES = 1 << 21  # of the first convolution's output at a time, to stay in the CPU's cache


class Subsampling(nn.Layer):
    def __init__(self, features: int, planes: int, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2D(1, planes, 3, 2), nn.Conv2D(planes, planes, 3, 2)
        self.output = Linear((features - 3) // 4 * planes, width)

    def forward(self, features: Tensor) -> Tensor:
        """[batch, frames, features] -> [batch, (frames - 3) // 4, width]."""
        if cpu_forms.applies_to(features) and features.stop_gradient:
            return self.output(self._as_matrix_products(features.numpy()))
        x = F.relu(self.second(F.relu(self.first(features.unsqueeze(1)))))
        return self.output(x.transpose([0, 2, 3, 1]).flatten(2))

    def _as_matrix_products(self, features: np.ndarray) -> Tensor:
        """Both convolutions, without unfolding the large array between them.

        The first is computed for each of the second's nine taps. That repeats some of its little
        work, and its result is then the matrix that the second multiplies.
        """
        taps = _windows(features[..., None])
        taps = np.concatenate([taps, np.ones_like(taps[..., :1])], axis=3)  # 1 for the bias
        windows = _windows(taps)
        batch, frames, _, size = windows.shape
        rows = windows.reshape(-1, size)

        planes = self.first.bias.shape[0]
        first = paddle.concat([self.first.weight.flatten(1).t(), self.first.bias.unsqueeze(0)])
        second = self.second.weight.transpose([2, 3, 1, 0]).reshape([-1, planes])
        results = []
        for block in np.array_split(rows, -(-len(rows) * _TAPS * planes // _BLOCK_VALUES)):
            x = F.relu_(paddle.matmul(host_tensor(block.reshape(-1, _TAPS + 1)), first))
            results.append(cpu_forms.linear(x.reshape([len(block), -1]), second, self.second.bias))
        return F.relu(paddle.concat(results)).reshape([batch, frames, -1])


def _windows(x: np.ndarray) -> np.ndarray:
    """[batch, frames, bands, n] -> [batch, half the frames, half the bands, 3 * 3 * n]."""
    windows = sliding_window_view(x, (3, 3), axis=(1, 2))[:, ::2, ::2]
    return np.moveaxis(windows, 3, 5).reshape(*windows.shape[:3], -1)
