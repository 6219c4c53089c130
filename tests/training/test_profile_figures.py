"""The profile's arithmetic, and where it puts the time of a device that runs late."""

import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

from paddlespeech_ckpt.data.batching.batch import collate, frames_and_padding
from paddlespeech_ckpt.devices import host_memory, spans
from paddlespeech_ckpt.modules.layers import Linear
from paddlespeech_ckpt.training.speed import layer_times, stopwatch
from paddlespeech_ckpt.training.speed.flops import FlopCounter
from tests.support import simulated


def test_padding_is_that_of_the_largest_array():
    examples = [{"tokens": [0] * 7, "mel": [[0.0] * 4] * frames, "id": 1} for frames in (2, 5)]
    assert frames_and_padding(collate(examples)) == (10, 3)
    assert frames_and_padding(collate([{"id": 1}])) == (0, 0)


def frozen(layer):
    layer.weight.stop_gradient = True
    return layer


# The input is [2, 5, 8]. Each case has the multiplications of one pass, and the number of passes.
@pytest.mark.parametrize(
    ("make", "multiplications", "passes"),
    [
        (lambda: nn.Linear(8, 6), 10 * 8 * 6, 3),
        (lambda: frozen(nn.Linear(8, 6)), 10 * 8 * 6, 2),
        (lambda: frozen(Linear(8, 6)), 10 * 8 * 6 + 10 * 6 / 2, 2),  # and the bias's gradient
        (lambda: nn.Conv1D(5, 4, 3, stride=2), 2 * 3 * 4 * 5 * 3, 3),
        (lambda: nn.Conv1D(5, 5, 3, groups=5), 2 * 6 * 5 * 3, 3),
        (lambda: nn.Conv1DTranspose(5, 3, 4, stride=2), 2 * 8 * 5 * 3 * 4, 3),
        (lambda: nn.GRU(8, 6, direction="bidirect"), 10 * 2 * 3 * 6 * (8 + 6), 3),
        (lambda: lambda x: paddle.matmul(x, x, transpose_x=True), 2 * 8 * 5 * 8, 3),
        (lambda: lambda x: x @ paddle.ones([8]), 10 * 8, 2),
    ],
)
def test_flops_are_those_of_the_textbook(make, multiplications, passes):
    layer, counter, originals = make(), FlopCounter(), (paddle.matmul, F.linear, nn.GRU.forward)
    x = paddle.ones([2, 5, 8])
    x.stop_gradient = False
    with counter.counting():
        layer(x)  # as validation would
        with spans.span("forward"):
            y = layer(x)
        with spans.span("backward"):
            (y[0] if isinstance(y, tuple) else y).sum().backward()
    assert counter.flops == 2 * multiplications * passes
    assert originals == (paddle.matmul, F.linear, nn.GRU.forward)


class DeviceClock:
    """Shows how much work the device has done. The simulated one does none until it is awaited."""

    def __init__(self):
        self._readings = [paddle.full([1], float(reading)) for reading in range(64)]
        self._face = paddle.zeros([1]).cpu()
        self._started = 0

    def start_work(self, seconds):
        self._started += seconds
        self._face.copy_(self._readings[self._started], False)

    def perf_counter(self):
        return float(host_memory.view(self._face)[0])


def costly_layer(clock, forward_seconds, backward_seconds):
    class Work(paddle.autograd.PyLayer):
        @staticmethod
        def forward(context, x):
            y = x.clone()
            clock.start_work(forward_seconds)
            return y

        @staticmethod
        def backward(context, gradient):
            clock.start_work(backward_seconds)
            return gradient

    return type("Costly", (nn.Layer,), {"forward": lambda self, x: Work.apply(x)})()


def late_work_goes_to_the_range_and_layer_that_started_it():
    clock = layer_times.time = stopwatch.time = DeviceClock()
    blocks = nn.Sequential(costly_layer(clock, 1, 2), costly_layer(clock, 1, 2))
    model = nn.Sequential(("blocks", blocks), ("head", costly_layer(clock, 3, 5)))
    watch, layers = stopwatch.Stopwatch(), layer_times.LayerTimes()

    def step():
        x = paddle.ones([2])
        x.stop_gradient = False
        with spans.span("forward"):
            y = model(x)
        with spans.span("backward"):
            y.backward()
        with spans.span("optimizer"):
            clock.start_work(7)
        seconds = watch.lap().seconds
        return [seconds[p] for p in (stopwatch.FORWARD, stopwatch.BACKWARD, stopwatch.OPTIMIZER)]

    with spans.listening(watch):
        with spans.profiling(), layers.watching({"main": model}):
            assert step() == [5, 9, 7]
        assert step()[-1] == 0  # An ordinary run does not wait.
    assert {key: seconds for key, seconds in layers.seconds.items() if seconds} == {
        ("blocks.*", "forward"): 2,
        ("blocks.*", "backward"): 4,
        ("head", "forward"): 3,
        ("head", "backward"): 5,
    }


@pytest.mark.simulated
def test_a_profile_waits_for_the_device_and_an_ordinary_run_does_not():
    simulated.call(late_work_goes_to_the_range_and_layer_that_started_it)
