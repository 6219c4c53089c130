"""The GPU path. Run with: tools/test -m gpu"""

import re

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt import Snapshot, load_model
from paddlespeech_ckpt.devices import device
from paddlespeech_ckpt.devices.staging import Staging
from paddlespeech_ckpt.models.fastspeech2.aligner import Aligner
from paddlespeech_ckpt.modules.ctc import ctc_loss
from paddlespeech_ckpt.modules.kernels import gpu as gpu_forms
from paddlespeech_ckpt.modules.transformer import Attention, padding_bias
from tests.support import runs
from tests.support.processes import ROOT, Launcher, fresh_cli
from tests.support.scripts import make_updater, run, weights

pytestmark = pytest.mark.gpu

ON_GPU = ("train.device=gpu", "train.deterministic=true", "schedule.total=12 steps")


def train(recipe, out, *overrides):
    """In a fresh interpreter, since CUDA does not survive a fork."""
    return fresh_cli(*runs.train_arguments(recipe, out, *ON_GPU, *overrides))


def losses(out):
    return [row["train/loss"] for row in runs.history(out)]


def test_staging_goes_through_reused_pinned_memory():
    staging, tensor = Staging(), paddle.randn([1000, 1000])
    first = staging.copy({"t": tensor})["t"]
    tensor.scale_(2)
    second = staging.copy({"t": tensor})["t"]
    assert np.shares_memory(first, second)
    np.testing.assert_array_equal(second, tensor.numpy())
    np.testing.assert_array_equal(device.upload(second).numpy(), second)


def test_a_copy_in_the_background_follows_the_kernels_before_it():
    staging, tensor = Staging(), paddle.ones([4000, 4000])
    for value in (2, 4, 8):
        tensor.scale_(2)
        copy = staging.copy({"t": tensor}, later={"t"})["t"]
        staging.wait()
        assert (copy == value).all()


@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
def test_a_recipe_trains_resumes_and_reports_memory(recipe, out, tmp_path, precision):
    setting = f"train.precision={precision}"
    stderr = train(recipe, tmp_path / "unbroken", setting).expect(0).stderr
    assert re.search(r"max_mem_reserved: \d+ MB, max_mem_allocated: \d+ MB", stderr)
    train(recipe, out, setting, "train.stop=6 steps").expect(0)
    train(recipe, out, setting).expect(0)
    assert losses(out) == pytest.approx(losses(tmp_path / "unbroken"), rel=1e-3)
    assert runs.curve(out / "visualdl", "memory/max_mem_allocated")[-1].value > 0
    audio = runs.SAMPLE / "audio/test_000.ogg"
    assert load_model(out, "gpu").transcribe(audio) == load_model(out, "cpu").transcribe(audio)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("name", runs.TINY_BY_TASK)
def test_every_model_trains_in_half_precision(tmp_path, out, name, precision):
    recipe = runs.write_recipe(tmp_path, runs.TINY_BY_TASK[name])
    train(recipe, out, f"train.precision={precision}", "train.stop=24 steps").expect(0)
    assert np.isfinite(losses(out)[-1])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_deepspeech2_loads_in_half_precision(unbroken, dtype):
    model = load_model(unbroken(), "gpu", dtype)
    assert isinstance(model.transcribe(runs.SAMPLE / "audio/test_000.ogg"), str)


def on_both_devices(compute):
    """Pairs of the arrays that `compute()` gives on the GPU and on the CPU."""
    results = []
    for place in ("gpu", "cpu"):
        device.activate(place)
        results.append([tensor.numpy() for tensor in compute()])
    return zip(*results, strict=True)


def normal(*shape):
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    return paddle.to_tensor(values, stop_gradient=False)


def with_fixed_weights(layer):
    rng = np.random.default_rng(1)
    for parameter in layer.parameters():
        parameter.set_value(rng.standard_normal(parameter.shape, np.float32) / 8)
    return layer


@pytest.mark.parametrize("count", [639, 640])
def test_ctc_agrees_with_the_cpu_on_both_sides_of_the_kernels_limit(count):
    def compute():
        logits, labels = normal(2, 900, 9), np.random.default_rng(0).integers(1, 9, (2, count))
        costs = ctc_loss(logits, *map(paddle.to_tensor, ([900, 50], labels, [count, 20])))
        return costs, *paddle.grad(costs.sum(), logits)

    for found, expected in on_both_devices(compute):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-2)


def test_the_aligner_agrees_with_the_cpu():
    def compute():
        aligner = with_fixed_weights(Aligner(6, 4))
        tokens = np.random.default_rng(0).integers(6, size=(2, 90))
        tokens, counts, frames = map(paddle.to_tensor, (tokens, [90, 40], [610, 700]))
        durations, loss = aligner(tokens, counts, normal(2, 700, 4).detach(), frames)
        loss.backward()
        return durations.cumsum(1), loss, aligner.gaussians.weight.grad

    ends, *others = on_both_devices(compute)
    assert np.abs(ends[0] - ends[1]).mean() < 1  # rounding may decide between two close paths
    for found, expected in others:
        np.testing.assert_allclose(found, expected, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_attention_is_fused_and_agrees_with_the_cpu(precision):
    if paddle.device.cuda.get_device_capability() < (8, 0):
        pytest.skip("needs compute capability 8.0")

    def compute():
        attention, x = with_fixed_weights(Attention(64, 2, rotary=True)), normal(3, 301, 64)
        with device.current().autocast(precision):
            assert (
                gpu_forms.can_fuse_attention(x[:, None, :, :32]) == device.current().is_accelerator
            )
            y = attention(x, x, padding_bias(paddle.to_tensor([301, 140, 9]), x)).astype("float32")
        (y * y).sum().backward()
        return y, x.grad

    for found, expected in on_both_devices(compute):
        assert np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected)


def test_a_script_resumes_with_its_dropout_and_its_scaler(out, tmp_path):
    def scaled(scale):
        updater = make_updater()
        updater.scaler = paddle.amp.GradScaler(init_loss_scaling=scale)
        return updater

    run(out, 5, scaled(64.0), Snapshot())
    resumed = run(out, 9, scaled(2.0)).updater
    assert resumed.scaler.state_dict()["scale"] == 64
    assert weights(resumed) == weights(run(tmp_path / "unbroken", 9).updater)


def test_too_large_a_batch_fails_at_once(out):
    huge = ("data.batch_seconds=1000", "model.hidden=16000", "model.subsampling=1")
    assert "data.batch_seconds" in train("sample/asr", out, *huge).refusal()


def test_the_profiler_traces_kernels(recipe, out):
    options = "--profiler-options=batch_range=[1,3];state=GPU"
    fresh_cli(*runs.train_arguments(recipe, out, *ON_GPU), options).expect(0)
    assert '"Kernel"' in next((out / "profile").glob("*.json")).read_text()


def test_two_gpus_do_the_arithmetic_of_one(recipe, out, tmp_path):
    if device.accelerators().get("gpu", 0) < 2:
        pytest.skip("needs two GPUs")
    arguments = runs.train_arguments(recipe, out, *ON_GPU)[1:]
    Launcher(
        tmp_path / "log", ["--devices", "0,1"], ROOT / "recipes/train.py", *arguments
    ).wait().expect(0)
    train(recipe, tmp_path / "one").expect(0)
    assert losses(out) == pytest.approx(losses(tmp_path / "one"), rel=1e-3)
