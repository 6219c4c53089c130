"""Under mixed precision a device holds frozen matrices in half precision, and files in fp32."""

import shutil

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt.devices.weights import assign, halve
from paddlespeech_ckpt.fault_points import Point, listen
from paddlespeech_ckpt.job import assembly
from paddlespeech_ckpt.modules.layers import Linear
from paddlespeech_ckpt.training.state import frozen_weights
from tests.support import runs, simulated
from tests.support.faults import kill_at_step

pytestmark = pytest.mark.simulated

LORA = ("train.lora={rank: 2}", "train.precision=bf16", "train.stop=4 steps", "model.dropout=0")


def halve_a_layer(dtype):
    layer = Linear(256, 256)
    exact = layer.weight.numpy()
    x = paddle.rand([2, 256])
    with paddle.amp.auto_cast(dtype=dtype):
        expected = layer(x).numpy()
    before = paddle.device.memory_allocated()
    halve(layer.weight, dtype, is_saved=True)
    assert before - paddle.device.memory_allocated() == exact.nbytes / 2
    np.testing.assert_array_equal(layer.weight.unrounded, exact)
    for _ in range(2):
        with paddle.amp.auto_cast(dtype=dtype):
            np.testing.assert_array_equal(layer(x).numpy(), expected)
        assign(layer.weight, exact)
    np.testing.assert_allclose(layer(x).numpy(), x.numpy() @ exact, atol=0.02)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_halved_layer_takes_half_the_memory_and_computes_the_same(dtype):
    simulated.call(halve_a_layer, dtype)


def assign_to_a_view():
    flat = paddle.zeros([6])
    view = flat._slice(2, 4)
    for value in (np.float32([1, 2]), np.float64([3, 4]), paddle.to_tensor([5.0, 6.0])):
        assign(view, value)
        assert flat.tolist() == [0, 0, *value.tolist(), 0, 0]


def test_assigning_writes_in_place():
    assign_to_a_view()
    simulated.call(assign_to_a_view)


class KeepsFp32:
    def install(self):
        frozen_weights._FROZEN_WORTH_A_FILE = 0
        assembly.halve_frozen = lambda *arguments: None


class Spoils:
    """Does something to the file of frozen weights after the first save."""

    def __init__(self, run, spoil):
        self._run = run
        self._spoil = spoil

    def install(self):
        listen(Point.INDEX_CHECKPOINT, self._strike)

    def _strike(self, context):
        if context["folder"] == "step_00000002":
            self._spoil(*self._run.glob("checkpoints/frozen_*"))


def delete(path):
    path.unlink()


@pytest.fixture(scope="module")
def unhalved(tmp_path_factory):
    recipe = runs.write_recipe(tmp_path_factory.mktemp("halves"), runs.TINY_BY_TASK["whisper"])
    run = recipe.parent / "run"
    simulated.expect(simulated.train(recipe, run, *LORA, faults={0: [KeepsFp32()]}))
    return recipe, run


def assert_same_frozen_weights(run, unhalved):
    (frozen,) = run.glob("checkpoints/frozen_*")
    written = runs.tensors(frozen.parent)
    expected = runs.tensors(unhalved / "checkpoints")
    np.testing.assert_equal(written, expected)


@pytest.mark.slow
def test_a_killed_run_ends_as_one_that_keeps_fp32_and_also_resumes_on_a_cpu(unhalved, tmp_path):
    recipe, expected = unhalved
    run = tmp_path / "run"
    (killed,) = simulated.train(recipe, run, *LORA, faults={0: kill_at_step(4)})
    assert "frozen matrices in bf16" in killed.stderr
    moved = shutil.copytree(run, tmp_path / "moved")
    resumed = simulated.expect(simulated.train(recipe, run, *LORA))
    assert "Resuming from step 2" in resumed.stderr
    runs.assert_same_run(run, expected)
    assert_same_frozen_weights(run, expected)
    runs.train(recipe, moved, *LORA, faults=[KeepsFp32()]).expect(0)
    assert_same_frozen_weights(moved, expected)


@pytest.mark.slow
def test_a_deleted_file_comes_back_in_fp32_on_two_ranks(unhalved, out):
    recipe, expected = unhalved
    simulated.expect(
        simulated.train(recipe, out, *LORA, ranks=2, faults={0: [Spoils(out, delete)]})
    )
    assert_same_frozen_weights(out, expected)


@pytest.mark.slow
def test_the_loss_of_the_only_copy_in_fp32_is_reported(unhalved, out):
    faults = {0: [Spoils(out, runs.flip_bit)]}
    ended = simulated.expect(simulated.train(unhalved[0], out, *LORA, faults=faults))
    assert ended.stderr.count("only copy of the frozen weights in fp32") == 1
