"""The fine-tuning of voices and vocoders on the simulated GPU of `test_gpu_build.py`."""

import numpy as np
import pytest

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.models.vits.tuning import task as tuning
from paddlespeech_ckpt.training.reporter import scope
from tests.models import test_gpu_build
from tests.support.processes import ROOT
from tests.support.simulated_gpu import simulated_gpu

pytestmark = pytest.mark.gpu_build

SAMPLES = ROOT / "tests/formats/paddlespeech_tts"
# Characters and phones need no dictionary, which this build's environment lacks.
CONFIGS = {"voice": ("tts/fastspeech2", "text: characters"), "vocoder": ("vocoder/hifigan", "")}


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("name", CONFIGS)
def test_a_fine_tuning_step_has_its_kernels(tmp_path, monkeypatch, name, precision):
    config, text = CONFIGS[name]
    recipe = f"""\
extends: {config}
model: {{pretrained: {SAMPLES / name}.zip}}
data: {{train: train.jsonl, dev: dev.jsonl, batch_seconds: 3, {text}}}
train: {{microbatches: 1, precision: {precision}}}
"""
    monkeypatch.setitem(test_gpu_build.RECIPES, name, recipe)
    with simulated_gpu() as gpu:
        updater, _ = test_gpu_build.updater_of(name, tmp_path)
        updater.update()
        updater.close()
    assert gpu.missing_kernels() == set()


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize(("encoder_steps", "loss"), [(10, "encoder"), (1, "prior")])
def test_each_stage_of_a_piper_voice_has_its_kernels(
    tmp_path, monkeypatch, encoder_steps, loss, precision
):
    # This build's environment cannot read an .onnx, so a new voice stands in for one.
    monkeypatch.setattr(tuning, "missing_layers", lambda *_: (tuning.POSTERIOR,))
    keys = f"encoder_steps: {encoder_steps}, frozen: [flow], peak_weight: 1, prior_weight: 1"
    keys += ", envelope_weight: 1, hum_weight: 1"
    overrides = f"model.tuning={{{keys}}}", "optimizer={name: muon, groups: []}"
    with simulated_gpu() as gpu:
        updater, _ = test_gpu_build.updater_of(
            "vits", tmp_path, f"train.precision={precision}", "train.stop=20 steps", *overrides
        )
        with scope(reported := {}):
            updater.update()
        updater.close()
    assert gpu.missing_kernels() == set()
    assert np.isfinite(reported[f"train/{loss}"])
    assert reported[f"train/{loss}"] != 0


def speak(*placement):
    """The mean log mel: rounding may move a boundary, so frames cannot be compared one by one."""
    voice, vocoder = (load_model(SAMPLES / f"{name}.zip", *placement) for name in CONFIGS)
    return voice.mel(voice.synthesize("W AH1 N sp T UW1", vocoder=vocoder)).mean(0)


def test_synthesis_in_half_precision_has_its_kernels_and_agrees():
    expected = speak("cpu")
    with simulated_gpu() as gpu:
        found = speak("gpu", "float16")
    assert gpu.missing_kernels() == set()
    assert np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected)
