"""A model's tensors by path: without DataParallel's wrappers in the names, and loaded strictly."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import paddle
from paddle.nn.initializer.lazy_init import lazy_init_helper

from ..errors import InputError, abridge
from ..process.cores import cores
from . import host_memory

Build = TypeVar("Build", bound=Callable[..., paddle.nn.Layer])

_MOST_THREADS = 4


def declares_weights(build: Build) -> Build:
    """Mark a `build_model` that only creates parameters, and never reads or changes their values.

    Where a file replaces all of them, no random numbers are drawn first.
    """
    vars(build)["declares_weights"] = True
    return build


def can_skip_drawing(build: Callable[[], paddle.nn.Layer]) -> bool:
    """Whether `build` is marked with `declares_weights`."""
    return hasattr(build, "declares_weights")


def build_for_loading(build: Callable[[], paddle.nn.Layer]) -> paddle.nn.Layer:
    """A network whose weights will all be overwritten. They are zero if `build` allows that."""
    if not can_skip_drawing(build):
        return build()
    with paddle.LazyGuard():
        network = build()
    for parameter in network.parameters():
        if not parameter._is_initialized():
            parameter.set_init_func(paddle.nn.initializer.Constant(0))
            parameter.initialize()
    return network


@contextmanager
def always_drawn() -> Iterator[None]:
    """A block whose new layers get values even in `build_for_loading`. Paddle's RNNs need them."""
    helper = lazy_init_helper()
    is_lazy = helper.state
    helper.disable()
    try:
        yield
    finally:
        if is_lazy:
            helper.enable()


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
        saved: arrays, lazy arrays or tensors, by the names of `weights_of`.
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
    on_host = {}  # by address, since tied weights come twice
    for tensor, value in pairs:
        if _is_copied_on_host(tensor, value):
            on_host[tensor.data_ptr()] = (host_memory.view(tensor), value)
        else:
            assign(tensor, value)
    with ThreadPoolExecutor(min(_MOST_THREADS, cores()), "load") as pool:
        list(pool.map(lambda pair: _copy(*pair), on_host.values()))


def _is_copied_on_host(tensor: paddle.Tensor, value: Any) -> bool:
    if not (isinstance(value, np.ndarray) or hasattr(value, "read_into")):
        return False
    if not (tensor._is_initialized() and host_memory.can_view(tensor) and tensor.is_contiguous()):
        return False
    return host_memory.view(tensor).dtype == value.dtype


def _copy(target: np.ndarray, value: Any) -> None:
    if isinstance(value, np.ndarray):
        target[...] = value.reshape(target.shape)
    else:  # A lazy array may go from its file straight into the tensor.
        value.read_into(target)


def assign(tensor: paddle.Tensor, value: Any) -> None:
    """Overwrite a live tensor, in place, with an array or a tensor of the same size."""
    if is_halved(tensor):
        tensor.unrounded = getattr(value, "local", value)  # Of a SharedArray, rank zero's part.
    if not isinstance(value, paddle.Tensor):
        value = np.asarray(value)
        if _is_copied_on_host(tensor, value):  # `set_value` would allocate the tensor anew.
            _copy(host_memory.view(tensor), value)
            return
        if value.dtype.name == str(tensor.dtype).removeprefix("paddle."):
            tensor.set_value(value.reshape(tensor.shape))
            return
        value = paddle.to_tensor(value)
    with paddle.no_grad():
        tensor.set_value(value.astype(tensor.dtype).reshape(tensor.shape))


@paddle.no_grad()
def halve(parameter: paddle.Tensor, dtype: str, is_saved: bool) -> None:
    """Round an fp32 parameter that is not trained to the half precision `dtype`.

    Its attribute `unrounded` is then what to save in its place, and `assign` keeps that current.
    It is None if the rounding has lost nothing, or if this rank saves nothing.
    """
    half = parameter.astype(dtype)
    parameter.unrounded = None
    if is_saved:
        exact = parameter.numpy()
        if not np.array_equal(half.astype("float32").numpy(), exact):
            parameter.unrounded = exact
    parameter.value().get_tensor()._share_data_with(half.value().get_tensor())


def is_halved(tensor: paddle.Tensor) -> bool:
    """Whether `halve` has rounded it."""
    return hasattr(tensor, "unrounded")
