import gc

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt.devices.host_memory import view
from paddlespeech_ckpt.devices.weights import assign_all


def test_a_view_shares_the_tensors_memory_and_keeps_it_allocated():
    tensor = paddle.zeros([300, 200])
    array = view(tensor)
    array += 1
    assert tensor.numpy().min() == 1
    del tensor
    gc.collect()
    others = [paddle.zeros([300, 200]) for _ in range(5)]
    assert (array.min(), view(others[0]).max()) == (1, 0)


def test_a_view_of_another_type_is_refused():
    with pytest.raises(TypeError, match="expected floats in host memory"):
        view(paddle.zeros([2], "int64"))


@pytest.mark.gpu
def test_a_view_of_a_gpus_memory_is_refused():
    with pytest.raises(TypeError, match="expected floats in host memory"):
        view(paddle.zeros([2]))


def test_values_of_any_type_and_layout_are_assigned():
    rng = np.random.default_rng(0)
    values = [
        rng.standard_normal((2100, 2100), "float32"),  # more than one piece
        rng.standard_normal((3, 4), "float32").T,
        rng.standard_normal((3, 4), "float64"),
        rng.integers(0, 9, (3, 4), "int32"),
        np.array(2, "float32"),
        paddle.ones([2]),
    ]
    tensors = [paddle.zeros(value.shape) for value in values]
    assign_all(zip(tensors, values, strict=True))
    for tensor, value in zip(tensors, values, strict=True):
        np.testing.assert_array_equal(tensor.numpy(), np.array(value).astype("float32"))
