"""Every model on one and on two simulated devices, against the same training on the CPU."""

import json
import os
from dataclasses import asdict

import numpy as np
import pytest

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.cli.self_test.checks import Gaps, compare_runs
from paddlespeech_ckpt.cli.self_test.worker import Training
from paddlespeech_ckpt.models.table import MODELS
from paddlespeech_ckpt.recipe.loading import load_recipe
from tests.support import runs, simulated
from tests.support.device import environment
from tests.support.processes import ROOT, Launcher, cli
from tests.support.using import use

pytestmark = [pytest.mark.simulated, pytest.mark.slow]

# Rounding to fp16 changes a number by up to 5e-4, and to bf16 by up to 4e-3. A loss, which
# averages over many numbers, may differ by 4 such roundings, and a gradient's norm by 20.
# Adam's first steps move a weight by its gradient's sign, so flipping a share p of the signs
# gives a change of 2 * sqrt(p). The limits allow 0.25%, 1% and 4%. No step at all gives 1.
LIMITS = {
    "fp32": Gaps(loss=1e-3, gradient=1e-3, change=0.1),
    "fp16": Gaps(loss=2e-3, gradient=1e-2, change=0.2),
    "bf16": Gaps(loss=1.6e-2, gradient=8e-2, change=0.4),
}
TINY = {"deepspeech2": runs.TINY} | runs.TINY_BY_TASK
TINY["fastspeech2"], TINY["vocos"] = TINY.pop("tts"), TINY.pop("vocoder")
TINY["hifigan"] = """\
extends: vocoder/hifigan_small
data: {train: train.jsonl, dev: dev.jsonl, test: test.jsonl, sample_rate: 4000, mel_bins: 12,
  n_fft: 128, hop_length: 32, batch_seconds: 0.4, crop_seconds: 0.2}
model: {channels: 8, upsample_scales: [8, 4], block_kernels: [3], block_dilations: [[1]]}
train: {microbatches: 2}
"""
COMMON = ("train.log_every=1 step", "checkpoint.keep_best=0", "train.ema=0.9", "optimizer.lr=1e-4")
# Each device draws its own dropout. Frames of zeros, from time masks or from a few dead channels,
# reach a fresh LayerNorm, where the gradient follows the rounding.
NO_MASKS = ("model.dropout=0", "data.spec_augment.time_masks=0")
OWN = {
    "deepspeech2": NO_MASKS,
    "conformer": (*NO_MASKS, "model.planes=8"),
    "u2": (*NO_MASKS, "model.planes=8"),
    "whisper": NO_MASKS,
    "transducer": (*NO_MASKS, "model.width=32", "model.predictor_width=32"),
    "parakeet": NO_MASKS,
    "wav2vec2": ("model.dropout=0",),
    "fastspeech2": ("model.dropout=0", "model.predictor_width=32"),
    "vits": ("model.dropout=0", "gan.warmup_steps=1"),
    "vocos": ("gan.warmup_steps=1",),
    "hifigan": ("gan.warmup_steps=1",),
}


class Runs:
    """One model's runs. Those of three steps begin with the weights of `start`."""

    def __init__(self, folder, name, *overrides):
        self.recipe = runs.write_recipe(folder, TINY[name])
        assert load_recipe(str(self.recipe)).model.name == name
        self.start, self.cpu = folder / "start", folder / "cpu"
        shared = (*COMMON, *OWN[name], *overrides, "train.device=cpu")
        runs.train(self.recipe, self.start, *shared, "train.stop=1 step").expect(0)
        self.overrides = (*shared, "train.stop=3 steps")
        arguments = runs.train_arguments(self.recipe, self.cpu, *self.overrides)
        cli(*arguments, "--init-from", self.start).expect(0)

    def train_under_the_launcher(self, devices):
        """Returns a finished run for each precision."""
        folders = {name: self.cpu.with_name(f"{name} on {devices}") for name in LIMITS}
        trainings = [
            Training(
                str(self.recipe),
                str(out),
                [*self.overrides, "train.device=auto", f"train.precision={precision}"],
                str(self.start),
            )
            for precision, out in folders.items()
        ]
        script = ROOT / "tests/support/train_several.py"
        arguments = [json.dumps(asdict(training)) for training in trainings]
        logs = self.cpu.with_name(f"log of {devices}")
        variables = os.environ | environment()
        launcher = Launcher(logs, ["--devices", devices], script, *arguments, env=variables)
        output = launcher.wait().expect(0).stderr
        assert output.count(f"on npu:0: {devices.count(',') + 1} rank(s)") >= len(LIMITS)
        return folders

    def assert_agrees(self, run, precision):
        agrees, figures = compare_runs(run, self.cpu, self.start, LIMITS[precision])
        print(run.name, figures)
        assert agrees, f"{run.name} {figures}"
        found, expected = runs.history(run)[-1], runs.history(self.cpu)[-1]
        assert found.keys() - {"train/loss_scale"} == expected.keys()
        for name in {"dev/loss", "dev/mel"} & expected.keys():
            assert found[name] == pytest.approx(expected[name], rel=LIMITS[precision].loss)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_trains_as_on_the_cpu_and_can_be_used(tmp_path, name):
    model = Runs(tmp_path, name)
    for devices in ("0", "0,1"):
        folders = model.train_under_the_launcher(devices)
        for precision, run in folders.items():
            model.assert_agrees(run, precision)
    simulated.call(loads_in_each_type, folders["fp32"])
    export = ("export", folders["bf16"], "--out", tmp_path / "exported", "--format")
    cli(*export, "transformers" if name == "whisper" else "onnx", env=environment()).expect(0)


def test_lora_and_recompute(tmp_path):
    model = Runs(tmp_path, "whisper", "train.lora={rank: 2}", "train.recompute=true")
    for precision, run in model.train_under_the_launcher("0,1").items():
        model.assert_agrees(run, precision)


def loads_in_each_type(run):
    expected = use(load_model(run, "cpu"))
    for dtype, limit in {"float32": 1e-3, "float16": 0.05, "bfloat16": 0.05}.items():
        loaded = load_model(run, dtype=dtype)
        assert loaded.model.parameters()[0].place.is_custom_place()
        assert np.linalg.norm(use(loaded) - expected) < limit * np.linalg.norm(expected), dtype
