"""PaddleSpeech's FastSpeech2 and HiFi-GAN on the simulated GPU of `test_gpu_build.py`."""

import numpy as np
import pytest

from paddlespeech_ckpt import load_model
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
