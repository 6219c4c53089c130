"""The parts of VITS. `tests/pretrained/test_vits_oracle.py` compares the whole with Piper's."""

import itertools
import math

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlespeech_ckpt import InputError
from paddlespeech_ckpt.devices import device
from paddlespeech_ckpt.devices.device import upload
from paddlespeech_ckpt.devices.weights import load_weights
from paddlespeech_ckpt.models.vits.alignment import align, expand
from paddlespeech_ckpt.models.vits.layers import Gaussian
from paddlespeech_ckpt.models.vits.losses import kl_divergence
from paddlespeech_ckpt.models.vits.spline import PARAMETERS, Spline
from paddlespeech_ckpt.modules import kernels
from paddlespeech_ckpt.recipe.loading import load_recipe
from tests.support import fitting, runs

RECIPE = runs.TINY_BY_TASK["vits"].replace("test: test.jsonl, ", "")
SEEDS = st.integers(0, 2**32 - 1)


def normal(rng, *shape):
    return upload(rng.standard_normal(shape))


def with_random_weights(network):
    """Many layers begin as zeros, and would hide a fault."""
    rng = np.random.default_rng(0)
    shapes = {path: parameter.shape for path, parameter in network.named_parameters()}
    load_weights(network, {k: rng.standard_normal(shape, "f") / 4 for k, shape in shapes.items()})
    network.eval()
    return network


@pytest.fixture(scope="module")
def voice(tmp_path_factory):
    """A task with two speakers, a network, and a batch with padding."""
    rows = [row | {"speaker": name} for row, name in zip(fitting.short_rows(3), "aba", strict=True)]
    task, batch = fitting.prepare(tmp_path_factory.mktemp("vits"), RECIPE, rows)
    return task, with_random_weights(task.build_model()), batch | {"step": 9}


@settings(max_examples=20)
@given(SEEDS)
def test_a_spline_has_its_inverse_and_its_slope_also_beyond_its_bounds(seed):
    rng = np.random.default_rng(seed)
    spline, x = Spline(normal(rng, 2, 30, PARAMETERS) * 2, 1.5), normal(rng, 2, 30, 1) * 4
    y, log_slope = spline.forward(x)
    np.testing.assert_allclose(spline.inverse(y), x, atol=1e-7)
    rise = spline.forward(x + 1e-7)[0] - spline.forward(x - 1e-7)[0]
    np.testing.assert_allclose(log_slope, (rise / 2e-7).log(), atol=1e-3)


def test_the_flows_have_their_inverses(voice):
    _, network, batch = voice
    speaker, frames = network.speaker_vectors(batch["speakers"]), batch["spectrogram_lengths"]
    flowed = network.flow(batch["latent_noise"], frames, speaker)
    back = network.flow.inverse(flowed, frames, speaker)
    np.testing.assert_allclose(back.numpy(), batch["latent_noise"].numpy(), atol=1e-5)

    flow, (a, b) = network.duration_predictor.flow, batch["duration_noise"].split(2, axis=2)
    context = batch["tokens_lengths"], paddle.ones([1, 1, 8])
    back = flow.first_input(*flow(a, b, *context)[:2], *context)
    np.testing.assert_allclose(back.numpy(), a.numpy(), atol=1e-3)


@settings(max_examples=20)
@given(SEEDS, st.integers(1, 4), st.integers(0, 4))
def test_the_alignment_is_the_one_with_the_least_divergence(seed, tokens, spare):
    rng, frames = np.random.default_rng(seed), tokens + spare
    flowed = normal(rng, 1, frames + 2, 3)
    prior = Gaussian(normal(rng, 1, tokens + 1, 3), normal(rng, 1, tokens + 1, 3))
    lengths = upload(np.array([frames]))

    def divergence(durations):
        expanded = expand(prior, upload(np.array([durations])), frames + 2)
        return float(kl_divergence(flowed, Gaussian(flowed, flowed), expanded, lengths))

    cuts = itertools.combinations(range(1, frames), tokens - 1)
    best = min((np.diff([0, *cut, frames, frames]).tolist() for cut in cuts), key=divergence)
    assert align(flowed, lengths, prior, upload(np.array([tokens]))).tolist() == [best]


def test_an_utterances_losses_do_not_depend_on_its_batch(voice):
    task, network, batch = voice

    def alone(number):
        single = {name: batch[name][number : number + 1] for name in batch if name != "step"}
        for name in (name for name in single if f"{name}_lengths" in single):
            single[name] = single[name][:, : single[f"{name}_lengths"].item()]
        return task.loss(network, single)

    singles, together = [alone(number) for number in range(3)], task.loss(network, batch)
    for term, lengths in (("kl", "spectrogram"), ("duration", "tokens"), ("mel", "segment")):
        weights = batch[f"{lengths}_lengths"].numpy()
        expected = np.average([float(losses[term]) for losses in singles], weights=weights)
        assert float(together[term]) == pytest.approx(expected, rel=1e-4), term


def losses_and_gradient(task, network, batch):
    network.clear_gradients()
    losses = task.loss(network, batch)
    losses["loss"].backward()
    gradient = np.concatenate([p.grad.numpy().ravel() for p in network.parameters()])
    return {name: float(loss) for name, loss in losses.items()}, gradient


def assert_same_step(found, expected, tolerance):
    assert found[0] == pytest.approx(expected[0], rel=tolerance)
    assert np.linalg.norm(found[1] - expected[1]) < 10 * tolerance * np.linalg.norm(expected[1])


def test_the_forms_for_a_gpu_give_the_losses_and_gradients_of_the_cpus(voice, monkeypatch):
    monkeypatch.setattr("paddlespeech_ckpt.modules.pieces._FRAMES_IN_GROUP", 8)
    expected = losses_and_gradient(*voice)
    monkeypatch.setattr(kernels, "on_cpu", lambda x: False)
    assert_same_step(losses_and_gradient(*voice), expected, 1e-4)


@pytest.mark.gpu
def test_a_gpu_gives_the_losses_and_gradients_of_a_cpu(tmp_path):
    steps = []
    for place in ("gpu", "cpu"):
        device.activate(place)
        (tmp_path / place).mkdir()
        task, batch = fitting.prepare(tmp_path / place, RECIPE)
        with_random_weights(task.auxiliary_networks()["discriminator"])
        network = with_random_weights(task.build_model())
        steps.append(losses_and_gradient(task, network, batch | {"step": 9}))
    assert_same_step(*steps, 1e-2)


def test_speakers_sound_different_and_the_scales_do_their_work(voice):
    _, network, batch = voice

    def say(speaker, *scales):
        text = batch["tokens"][:1], batch["tokens_lengths"][:1]
        with paddle.no_grad():
            samples, frames = network(
                *text, *map(upload, (np.array([speaker]), np.float32(scales)))
            )
        assert samples.shape == [1, frames.item() * 64]
        return samples.tolist()[0]

    plain = say(0, 0, 1, 0)
    assert say(0, 0, 1, 0) == plain
    assert say(1, 0, 1, 0) != plain
    noisy = say(0, 1, 1, 0)
    assert (len(noisy), noisy != plain) == (len(plain), True)
    assert len(say(0, 0, 3, 0)) > len(plain)
    assert say(0, 0, 1, 2) != plain


def test_an_utterance_shorter_than_a_segment_is_padded_with_silence(tmp_path):
    overrides = ["model.segment_frames=200", "model.discriminator=null", "optimizer.groups=[]"]
    task, batch = fitting.prepare(tmp_path, RECIPE, fitting.short_rows(1), overrides)
    assert batch["spectrogram_lengths"].tolist() == [200]
    assert not batch["segment"].numpy()[0, -64:].any()
    assert task.auxiliary_networks() == {}
    losses = task.loss(task.build_model(), batch | {"step": 9})
    assert losses.keys() == {"loss", "mel", "kl", "duration"}
    assert math.isfinite(losses["loss"])


def test_a_text_needs_a_frame_for_each_of_its_tokens(voice):
    task, _, batch = voice
    utterance, tokens = batch["utterances"][0], int(batch["tokens_lengths"][0])
    arguments = task.recipe, utterance, task.tokens.symbols_of(utterance)
    assert task.model_spec.length_rule(*arguments, tokens) is None
    assert f"it needs {tokens}" in task.model_spec.length_rule(*arguments, tokens - 1)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.decoder.upsample_scales=[8, 8]", "data.hop_length, which is 256"),
        ("model.decoder.block_kernels=[3]", "model.decoder.block_dilations: give one list"),
        ("model.segment_frames=3", "Write 4 or more"),
        ("model.discriminator.scale_channels=[64, 20]", "a multiple of a quarter"),
        ("data.mel_style=paddlespeech", "VITS has only 'standard'"),
    ],
)
def test_sizes_that_do_not_fit_are_refused(setting, message):
    with pytest.raises(InputError, match=message):
        load_recipe("ljspeech/vits", [setting])


def test_the_discriminators_join_later_and_the_groups_rates_are_logged(trained):
    rows = runs.history(trained("vits")[1])
    assert [row["train/adversarial"] > 0 for row in rows] == [False, True, True, True]
    for row in rows:
        assert row["train/lr/discriminator+decoder"] == pytest.approx(row["train/lr"] / 10)
