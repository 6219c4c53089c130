import numpy as np
import pytest
import soundfile

from paddlespeech_ckpt import load_model
from tests.support import runs


def test_with_subtract_mean_the_volume_does_not_reach_the_model(trained, tmp_path):
    recogniser, heard = load_model(trained("conformer")[1]), []
    recogniser.model.subsampling.register_forward_pre_hook(lambda _, x: heard.append(x[0].numpy()))
    samples, rate = soundfile.read(runs.SAMPLE / "audio/test_000.ogg")
    samples += np.random.default_rng(0).normal(0, 1e-3, len(samples))  # digital silence has a floor
    for gain in (1, 0.25):
        soundfile.write(tmp_path / "speech.wav", samples * gain, rate, "FLOAT")
        recogniser.transcribe(tmp_path / "speech.wav")
    assert heard[0].std() > 0.1
    assert heard[0] == pytest.approx(heard[1], abs=1e-3)
