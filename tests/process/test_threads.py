import threading

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt.process.threads import map_without_gradients


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    yield
    paddle.base.core.set_num_threads(1)


def test_pieces_run_side_by_side_and_come_back_in_order_without_gradients():
    layer, both_are_running = paddle.nn.Linear(8, 8), threading.Barrier(2, timeout=30)
    pieces = [paddle.randn([size, 8]) for size in (300, 1, 20, 5)]

    def work(x):
        both_are_running.wait()
        return layer(x)

    for x, result in zip(pieces, map_without_gradients(work, pieces), strict=True):
        assert result.stop_gradient
        np.testing.assert_allclose(result.numpy(), layer(x).numpy(), atol=1e-6)
    assert paddle.is_grad_enabled()


def test_an_error_in_one_piece_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        map_without_gradients(lambda n: 1 / n, [1, 0, 2, 3])
