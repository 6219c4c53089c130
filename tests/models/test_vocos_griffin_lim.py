"""Vocos with `model.griffin_lim`: the network learns magnitudes, and their phase is found."""

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt import InputError, load_model
from paddlespeech_ckpt.audio.mel import Mel
from paddlespeech_ckpt.export.onnx import export_to_onnx
from paddlespeech_ckpt.export.paddle_inference import export_for_inference
from paddlespeech_ckpt.inference.usable import for_inference
from paddlespeech_ckpt.modules import kernels
from paddlespeech_ckpt.modules.phase import PhaseEstimator
from paddlespeech_ckpt.modules.spectra import InverseStft
from tests.support import fitting

RECIPE = """\
extends: vocoder/vocos_griffin_lim
data: {sample_rate: 4000, mel_bins: 16, n_fft: 128, hop_length: 32}
model: {width: 32, feed_forward: 32, layers: 1, griffin_lim: 4, discriminator:
  {periods: [3], period_channels: [4], resolutions: [64], resolution_channels: 2}}
"""
MEL = Mel(4000, 128, 32, 16)


def magnitudes_of(samples):
    return paddle.to_tensor(np.abs(MEL.stft(samples))[None], "float32")


def gap(samples, magnitudes):
    """The relative error of the samples' own magnitudes."""
    return np.linalg.norm(np.abs(MEL.stft(samples)) - magnitudes) / np.linalg.norm(magnitudes)


@pytest.mark.parametrize("hertz", [190, 507, 1333])
def test_the_first_guess_advances_as_a_sinusoids_phase_does(hertz):
    tone = np.sin(2 * np.pi * hertz / 4000 * np.arange(4000))
    angles = PhaseEstimator(MEL, 1, InverseStft(MEL)).first_guess(magnitudes_of(tone))[0].numpy()
    nearest = round(hertz * 128 / 4000)
    error = np.diff(angles - np.angle(MEL.stft(tone)), axis=0)[3:-3, nearest]
    assert np.abs(np.angle(np.exp(1j * error))).max() < 0.25


@pytest.mark.parametrize("frames", [1, 2, 40])
def test_the_form_for_a_gpu_finds_the_same_samples(frames, monkeypatch):
    magnitude = magnitudes_of(np.random.default_rng(0).normal(size=frames * 32))
    estimator = PhaseEstimator(MEL, 4, InverseStft(MEL))

    def samples():
        return estimator.inverse_stft(*(magnitude * part for part in estimator(magnitude))).numpy()

    expected = samples()
    monkeypatch.setattr(kernels, "on_cpu", lambda x: False)
    np.testing.assert_allclose(samples(), expected, atol=5e-3)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    overrides = ["gan.warmup_steps=60"]
    rows = fitting.short_rows(1)
    task, batch = fitting.prepare(tmp_path_factory.mktemp("vocos"), RECIPE, rows, overrides)
    paddle.seed(0)
    network = task.build_model()
    return task, network, batch, fitting.fit(task, network, batch, 61, 1e-2)


def test_it_learns_to_copy_a_recording_better_than_griffin_lim(fitted):
    task, network, batch, _ = fitted
    log_mel, real = batch["mel"][0].numpy(), np.abs(MEL.stft(batch["samples"][0].numpy()))
    ours = gap(for_inference(task, network)(log_mel), real)
    assert ours < 0.7 * gap(MEL.griffin_lim(log_mel), real)


def test_the_discriminators_join_after_the_warm_up_and_reach_the_magnitudes(fitted):
    task, network, batch, history = fitted
    assert history[-2].keys() == {"loss", "magnitude"}
    assert history[-1].keys() >= {"magnitude", "mel", "adversarial", "discriminator"}
    network.clear_gradients()
    task.loss(network, batch | {"step": 61})["adversarial"].backward()
    assert network.gain.weight.grad.abs().max() > 0


def test_it_is_exported_for_paddle_inference(fitted, tmp_path):
    """The export compares itself with the live model, and leaves nothing if they differ."""
    export_for_inference(*fitted[:2], {}, tmp_path / "exported")
    assert (tmp_path / "exported/model.pdiparams").exists()


@pytest.mark.slow
def test_its_onnx_export_makes_the_same_samples(fitted, tmp_path):
    task, network, batch, _ = fitted
    export_to_onnx(task, network, tmp_path / "exported")
    log_mel = batch["mel"][0].numpy()
    expected = for_inference(task, network)(log_mel)
    actual = load_model(tmp_path / "exported")(log_mel)
    np.testing.assert_allclose(actual, expected, atol=2e-3 * expected.max())


def test_a_crop_without_a_whole_window_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"data\.crop_seconds.*at least 0\.04"):
        fitting.prepare(tmp_path, RECIPE, overrides=["data.crop_seconds=0.03"])
