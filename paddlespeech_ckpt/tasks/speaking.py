"""The parts of speaking that need Paddle."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from ..devices.device import input_for


class Speaking(nn.Layer):
    """A voice's `network` and its task's `speak`, as one layer that an export can trace."""

    def __init__(self, speak: Callable[..., Tensor], network: nn.Layer) -> None:
        super().__init__()
        self._speak = speak
        self.network = network

    def forward(self, tokens: Tensor, second: Tensor, third: Tensor, last: Any = None) -> Tensor:
        """Paddle cannot trace `*inputs`. A voice has three or four."""
        inputs = [tokens, second, third] if last is None else [tokens, second, third, last]
        return self._speak(self.network, *inputs)

    def run(self, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the output for the `inputs` of a `VoiceInterface`, in float32."""
        # The speed sets the frames' positions, so a model in half precision must not round it.
        place = input_for(self.network, 0).place
        tensors = [paddle.to_tensor(array, place=place) for array in inputs.values()]
        with paddle.no_grad():
            return self.forward(*tensors).astype("float32").numpy()


def denormalised(x: Tensor, mean: np.ndarray, deviation: np.ndarray) -> Tensor:
    """Return `x * deviation + mean` in float32, in a way that an export can trace."""
    place = x.place if paddle.in_dynamic_mode() else None
    scale = paddle.to_tensor(deviation, "float32", place)
    return x.astype("float32") * scale + paddle.to_tensor(mean, "float32", place)
