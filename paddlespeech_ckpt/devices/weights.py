"""A model's tensors by path: without DataParallel's wrappers in the names, and loaded strictly."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import paddle

from ..errors import InputError, abridge
from . import host_memory


def weights_of(model: paddle.nn.Layer) -> dict[str, paddle.Tensor]:
    """The live tensors of `model.state_dict()`."""
    while isinstance(model, paddle.DataParallel):
        model = model._layers
    weights = model.state_dict()
    wrappers = [
        name for name, layer in model.named_sublayers() if isinstance(layer, paddle.DataParallel)
    ]
    for name in reversed(wrappers):  # the innermost first
        inside = f"{name}._layers."
        weights = {
            f"{name}.{key.removeprefix(inside)}" if key.startswith(inside) else key: tensor
            for key, tensor in weights.items()
        }
    return weights


def load_weights(
    model: paddle.nn.Layer,
    saved: Mapping[str, Any],
    mismatch: str = "the model differs from its checkpoint",
    cure: str = "Undo the change to the model, or train it in another folder.",
) -> None:
    """Load `saved` into `model`, strictly. Paddle's `set_state_dict` only warns of a mismatch.

    Args:
        model: the layer to overwrite. After a mismatch it is unchanged.
        saved: arrays or tensors, by the names of `weights_of`.
        mismatch: begins the message of the `InputError` for a wrong name or shape.
        cure: ends that message.
    """
    live = weights_of(model)
    problems = [f"{name} is not in the checkpoint" for name in live if name not in saved]
    problems += [f"{name} is not in the model" for name in saved if name not in live]
    for name, tensor in live.items():
        if name in saved and list(saved[name].shape) != list(tensor.shape):
            problems.append(
                f"{name} is {list(saved[name].shape)} in the checkpoint and "
                f"{list(tensor.shape)} in the model"
            )
    if problems:
        raise InputError(f"{mismatch}: {abridge(problems)}. {cure}")
    assign_all((tensor, saved[name]) for name, tensor in live.items())


def assign_all(pairs: Iterable[tuple[paddle.Tensor, Any]]) -> None:
    """`assign` each value to its tensor. What needs only a copy in host memory uses all cores."""
    plain = {}  # by address, since tied weights come twice
    for tensor, value in pairs:
        if _has_same_layout(tensor, value):
            plain[tensor.data_ptr()] = value
        else:
            assign(tensor, value)
    host_memory.copy_on_all_cores((to, a.ctypes.data, a.nbytes) for to, a in plain.items())


def _has_same_layout(tensor: paddle.Tensor, value: Any) -> bool:
    if not (isinstance(value, np.ndarray) and value.flags.c_contiguous):
        return False
    if not (tensor._is_initialized() and host_memory.can_view(tensor) and tensor.is_contiguous()):
        return False
    target = host_memory.view(tensor)
    return (target.dtype, target.size) == (value.dtype, value.size)


def assign(tensor: paddle.Tensor, value: Any) -> None:
    """Overwrite a live tensor with an array or a tensor of the same size."""
    if not isinstance(value, paddle.Tensor):
        value = np.asarray(value)
        if _has_same_layout(tensor, value):  # `set_value` would allocate the tensor anew.
            host_memory.view(tensor)[...] = value.reshape(tensor.shape)
            return
        if value.dtype.name == str(tensor.dtype).removeprefix("paddle."):
            tensor.set_value(value.reshape(tensor.shape))
            return
        value = paddle.to_tensor(value)
    with paddle.no_grad():
        tensor.set_value(value.astype(tensor.dtype).reshape(tensor.shape))
