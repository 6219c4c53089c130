"""Weights go from file to file, or to a network, one tensor at a time and with no random start."""

import resource
import tracemalloc

import numpy as np
import paddle
import psutil
import pytest

from paddlespeech_ckpt.checkpoint import folder
from paddlespeech_ckpt.checkpoint.average import average
from paddlespeech_ckpt.checkpoint.folder import Checkpoint, Record
from paddlespeech_ckpt.checkpoint.tree import Tensor
from paddlespeech_ckpt.devices.weights import weights_of
from paddlespeech_ckpt.fault_points import Point, listen
from paddlespeech_ckpt.inference import bundle
from paddlespeech_ckpt.inference.pretrained_models import load_pretrained_weights, untuned_task
from paddlespeech_ckpt.job.first_weights import build_models, initial_models
from paddlespeech_ckpt.models.table import MODELS
from tests.support import runs

LAYERS = 60
WIDTH = 384


def write_step(path, step, layers=LAYERS):
    weights = {}
    for layer in range(layers):
        weights[f"{layer}.weight"] = np.full((WIDTH, WIDTH), step, "float32")
        weights[f"{layer}.lora_down"] = np.ones((WIDTH, 1), "float32")
        weights[f"{layer}.lora_up"] = np.ones((1, WIDTH), "float32")
        weights[f"{layer}.lora_scale"] = np.ones(1, "float32")
    state = {"main_params": {name: Tensor(name, array) for name, array in weights.items()}}
    folder.write(path / str(step), Checkpoint.of(Record(step, 0), state))
    return path / str(step)


def test_merging_averaging_writing_and_loading_hold_no_whole_copy(tmp_path):
    steps = [write_step(tmp_path, step) for step in (1, 3)]
    network = paddle.nn.LayerList(
        paddle.nn.Linear(WIDTH, WIDTH, bias_attr=False) for _ in range(LAYERS)
    )
    tracemalloc.start()  # It sees NumPy's arrays.
    try:
        folder.write(tmp_path / "mean", average(steps))
        bundle.load_into(network, bundle.read_bundle(tmp_path / "mean"))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 0.25 * LAYERS * WIDTH * WIDTH * 4
    assert all((layer.weight.numpy() == 3).all() for layer in network)


def test_more_checkpoints_are_averaged_than_files_may_be_open(tmp_path, monkeypatch):
    monkeypatch.setattr("paddlespeech_ckpt.checkpoint.average._MOST_OPEN", 4)
    steps = [write_step(tmp_path, step, layers=1) for step in range(31)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 12, limits[1]))
    try:
        mean = average(steps)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert (np.asarray(mean.models()[0]["0.weight"]) == 16).all()


def sample_task(name, path):
    MODELS[name].write_sample_to(path / name)
    return untuned_task(str(path / name))


@pytest.mark.parametrize("name", ["whisper", "wav2vec2"])
def test_a_pretrained_network_draws_nothing_and_is_the_same_as_one_that_does(name, tmp_path):
    task = sample_task(name, tmp_path)
    paddle.seed(1)
    undisturbed = paddle.rand([3]).numpy()
    paddle.seed(1)
    _, opened = bundle.open_model(tmp_path / name, "cpu")
    np.testing.assert_array_equal(paddle.rand([3]), undisturbed)

    drawn = task.build_model()
    drawn.eval()
    load_pretrained_weights(task, drawn)
    inputs = [paddle.to_tensor(array) for array in task.export_inputs(21).values()]
    np.testing.assert_array_equal(opened(*inputs)[0], drawn(*inputs)[0])


def test_a_layer_that_the_pretrained_model_lacks_gets_the_seeds_weights(tmp_path):
    task = sample_task("whisper", tmp_path)
    new = "decoder.positions"
    convert = task.from_pretrained
    task.from_pretrained = lambda foreign: {k: v for k, v in convert(foreign).items() if k != new}
    task.new_layers = (new,)
    started = weights_of(initial_models(task, None, is_resumed=False)["main"])
    np.testing.assert_array_equal(started[new], weights_of(build_models(task)["main"])[new])


class PrintsOpenFiles:
    def install(self):
        listen(Point.STEP, lambda _: print([file.path for file in psutil.Process().open_files()]))


def test_a_resumed_run_lets_go_of_its_checkpoint(recipe, out):
    """An open file would keep its disk space after it is pruned."""
    runs.train(recipe, out, "train.stop=1 step").expect(0)
    resumed = runs.train(recipe, out, "train.stop=2 steps", faults=[PrintsOpenFiles()]).expect(0)
    assert ".lock" in resumed.stdout
    assert "step_00000001" not in resumed.stdout
