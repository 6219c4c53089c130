"""The GPU path. Run with: tools/test -m gpu"""

import re

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt import Snapshot, load_model
from paddlespeech_ckpt.runtime import device
from paddlespeech_ckpt.runtime.staging import Staging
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
    if device.gpu_count() < 2:
        pytest.skip("needs two GPUs")
    arguments = runs.train_arguments(recipe, out, *ON_GPU)[1:]
    Launcher(
        tmp_path / "log", ["--devices", "0,1"], ROOT / "recipes/train.py", *arguments
    ).wait().expect(0)
    train(recipe, tmp_path / "one").expect(0)
    assert losses(out) == pytest.approx(losses(tmp_path / "one"), rel=1e-3)
