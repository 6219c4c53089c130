"""A voice without a posterior encoder is tuned in two stages."""

import re
import signal

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlespeech_ckpt import InputError, load_model
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.job.fine_tuning import prepare_for_training
from paddlespeech_ckpt.models.vits.layers import Gaussian
from paddlespeech_ckpt.models.vits.tuning.encoder import negative_log_likelihood
from paddlespeech_ckpt.models.vits.tuning.own_speech import coloured
from paddlespeech_ckpt.recipe.loading import load_recipe
from tests.support import fitting, runs
from tests.support.faults import kill_at_step
from tests.support.processes import ROOT, cli, command, on_ranks

VOICE = ROOT / "tests/formats/v1_onnx/vits/model.onnx"
MODEL = f"""\
extends: tts/vits
model:
  pretrained: {VOICE}
  tuning: {{encoder_steps: 5, encoder_layers: 1, encoder_width: 8}}
"""
# An epoch is two steps, so the first stage meets each sentence again.
RECIPE = f"""{MODEL}\
data: {{train: train.jsonl, dev: dev.jsonl, batch_seconds: 2}}
schedule: {{warmup: 1 step}}
train: {{stop: 8 steps, microbatches: 2, log_every: 1 step, validate_every: 4 steps,
  device: cpu}}
checkpoint: {{every: 1 step, keep_latest: -1}}
"""


def write_recipe(folder):
    recipe = runs.write_recipe(folder, RECIPE)
    runs.write_jsonl(folder / "train.jsonl", fitting.short_rows(4))
    runs.write_jsonl(folder / "dev.jsonl", fitting.short_rows(1))
    return recipe


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    recipe = write_recipe(tmp_path_factory.mktemp("tuned"))
    runs.train(recipe, recipe.parent / "run").expect(0)
    return recipe, recipe.parent / "run"


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    return fitting.prepare(tmp_path_factory.mktemp("prepared"), MODEL)


def changed_paths(run, first, last):
    before, after = (
        load_model(runs.checkpoints(run)[step - 1], "cpu").model.state_dict()
        for step in (first, last)
    )
    return {path for path in before if not paddle.equal_all(before[path], after[path])}


def changed_parts(run, first, last):
    return {path.split(".")[0] for path in changed_paths(run, first, last)}


def test_each_stage_trains_its_own_parts(tuned):
    run = tuned[1]
    assert changed_parts(run, 1, 5) == {"posterior_encoder"}
    parts = {"posterior_encoder", "decoder", "duration_predictor", "speakers", "flow"}
    assert changed_parts(run, 5, 8) == parts
    in_flow = {path for path in changed_paths(run, 5, 8) if path.startswith("flow.")}
    assert {path.split(".")[-2] for path in in_flow if not path.endswith(".bias")} == {"speaker"}
    history = runs.history(run)
    assert [row["train/mel"] > 0 for row in history] == [False] * 5 + [True] * 3
    assert [row["step"] for row in history if "dev/loss" in row] == [8]
    rates = [row["train/lr"] for row in history]
    assert rates[0] == pytest.approx(2.5 * 3e-4)
    assert rates[5] < rates[4] / 10


def test_the_second_stages_larger_loss_is_no_divergence(tuned):
    losses = [row["train/loss"] for row in runs.history(tuned[1])]
    assert min(losses[5:]) > 100 * max(losses[:5])
    assert "is usual" not in (tuned[1] / "train.log").read_text()


def test_a_run_that_is_killed_in_each_stage_resumes_bit_for_bit(tuned, out):
    recipe, unbroken = tuned
    for step in (4, 7):
        runs.train(recipe, out, faults=kill_at_step(step)).expect(-signal.SIGKILL)
    runs.train(recipe, out).expect(0)
    runs.assert_same_run(out, unbroken)


def test_a_run_that_would_end_in_the_first_stage_is_refused(tuned, out):
    ended = runs.train(tuned[0], out, "train.stop=2 epochs").expect(2)
    assert "would end at step 4, and its first 5 steps" in ended.stderr
    assert "lower model.tuning.encoder_steps" in ended.stderr


def test_the_first_stage_is_announced_and_its_checkpoints_come_with_a_warning(tuned, caplog):
    run = tuned[1]
    assert "The first 5 steps only prepare" in (run / "train.log").read_text()
    load_model(runs.checkpoints(run)[5], "cpu")
    assert "learned nothing" not in caplog.text
    load_model(runs.checkpoints(run)[4], "cpu")
    assert "is at step 5, and its first 5 steps only prepare" in caplog.text


def test_checkpoints_of_the_first_stage_are_not_ranked(tuned):
    recipe, run = tuned
    ended = cli("evaluate", run, recipe.parent / "dev.jsonl", "--checkpoints").expect(0)
    assert sorted(re.findall(r"step_0+(\d)", ended.stdout)) == ["6", "7", "8"]


def test_two_ranks_log_the_losses_of_one(tuned, out):
    recipe, alone = tuned
    for ended in on_ranks(2, command, *runs.train_arguments(recipe, out)):
        ended.expect(0)
    two, one = ([row["train/loss"] for row in runs.history(run)] for run in (out, alone))
    assert two == pytest.approx(one, rel=1e-4)


@pytest.mark.parametrize(("decay", "is_read_again"), [(0, False), (0.01, True)])
def test_readings_are_kept_only_while_no_weight_decays(tmp_path, decay, is_read_again):
    task, batch = fitting.prepare(tmp_path, MODEL, overrides=[f"optimizer.weight_decay={decay}"])
    network, batch = task.build_model(), batch | {"step": 1}
    first = float(task.loss(network, batch)["loss"])
    network.decoder.input.weight.set_value(network.decoder.input.weight * 3)
    assert (float(task.loss(network, batch)["loss"]) != first) == is_read_again
    assert network.training


@pytest.mark.learns
def test_the_encoder_learns_the_voices_own_latent_vectors(tmp_path):
    task, batch = fitting.prepare(tmp_path, MODEL, overrides=["model.tuning.encoder_steps=30"])
    network = task.build_model()
    mean = network.text_encoder.output.bias
    mean.set_value(np.where(np.arange(len(mean)) < len(mean) // 2, 3, -1).astype(np.float32))
    history = fitting.fit(task, network, batch, 30, 3e-2, network.posterior_encoder)
    assert history[-1]["encoder"] < history[0]["encoder"] / 4


def test_the_duration_loss_is_least_at_the_voices_own_durations(prepared):
    task, batch = prepared
    network, lengths = task.build_model(), batch["tokens_lengths"]
    network.eval()
    shift = network.duration_predictor.flow.shift
    shift.set_value(shift - 0.4)  # so that the durations are not whole before they are rounded
    speaker = network.speaker_vectors(batch["speakers"])
    hidden, _ = network.text_encoder(batch["tokens"], lengths)
    without_noise = paddle.to_tensor([0.0, 1.0, 0.0])
    _, own = network.draw_latents(batch["tokens"], lengths, speaker, without_noise)
    assert float(task.duration_loss(network, batch, speaker, hidden, own)) == 0
    task.duration_loss(network, batch, speaker, hidden, own * 2).backward()
    # The shift is subtracted from the log of the durations, so a step against this lengthens them.
    assert float(shift.grad[0]) > 0


def test_a_symbol_that_a_frozen_text_encoder_cannot_learn_gets_a_warning(tmp_path, caplog):
    rows = [row | {"text": "[[ж]]"} for row in fitting.short_rows()]
    task, _ = fitting.prepare(tmp_path, MODEL, rows)
    prepare_for_training(task.build_model(), task)
    assert "lacks the symbols 'ж'" in caplog.text


def test_another_language_is_refused_while_the_text_encoder_is_frozen(tmp_path):
    task, _ = fitting.prepare(tmp_path, MODEL, overrides=["data.espeak_voice=ru"])
    with pytest.raises(InputError, match=r"speaks 'en-us'.*Extend tts/vits_new_language"):
        task.frozen_layers()


def test_another_accent_needs_no_other_config(tmp_path):
    task, _ = fitting.prepare(tmp_path, MODEL, overrides=["data.espeak_voice=en-gb-x-rp"])
    assert "text_encoder" in task.frozen_layers()


def test_a_new_language_trains_the_text_encoder_and_the_flow_too(tmp_path, out):
    recipe = write_recipe(tmp_path)
    recipe.write_text(RECIPE.replace("tts/vits", "tts/vits_new_language"))
    rows = [row | {"text": "да"} for row in fitting.short_rows(2)]
    for name in ("train", "dev"):
        runs.write_jsonl(tmp_path / f"{name}.jsonl", rows)
    runs.train(recipe, out, "data.espeak_voice=ru").expect(0)
    assert changed_parts(out, 1, 5) == {"posterior_encoder"}
    assert changed_parts(out, 5, 8) > {"text_encoder", "decoder"}
    assert "flow.couplings.0.output.weight" in changed_paths(out, 5, 8)


def test_a_built_in_recipes_language_replaces_the_voices():
    recipe = load_recipe("festvox_ru/vits", [f"model.pretrained={VOICE}"])
    assert (recipe.data.espeak_voice, recipe.data.sample_rate) == ("ru", 16000)


def test_an_untuned_voice_has_its_own_noise_and_a_tuned_one_that_of_its_training(tuned):
    scales = (open_model(path, "cpu")[0].recipe.model.noise_scale for path in (VOICE, tuned[1]))
    assert list(scales) == [0, 0.333]


@pytest.mark.parametrize(("language", "is_warned"), [("de", True), ("en-us", False)])
def test_a_language_that_is_not_the_voices_gets_a_warning(tmp_path, caplog, language, is_warned):
    fitting.prepare(tmp_path, MODEL, overrides=[f"data.language={language}"])
    assert ("set data.espeak_voice to" in caplog.text) == is_warned


def test_the_likelihood_is_that_of_a_normal_distribution_without_the_padding():
    x, mean, logs = np.random.default_rng(0).normal(size=(3, 2, 5, 4))
    density = np.exp(-((x - mean) ** 2) / (2 * np.exp(logs) ** 2)) / np.exp(logs)
    expected = -(np.log(density[0]).sum() + np.log(density[1, :2]).sum()) / 7
    x, mean, logs, lengths = map(paddle.to_tensor, (x, mean, logs, [5, 2]))
    found = negative_log_likelihood(x, Gaussian(mean, logs), lengths)
    assert float(found) == pytest.approx(expected)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.floats(-3, 3), st.floats(-2, 2), st.integers(1, 30))
def test_colouring_takes_over_a_level_and_a_slope_but_no_harmonics(seed, level, slope, frames):
    own = np.random.default_rng(seed).normal(size=(frames, 64))
    positions = (np.arange(64) + 0.5) * np.pi / 64
    colour, harmonics = level + slope * np.cos(positions), np.cos(20 * positions)
    np.testing.assert_allclose(coloured(own, own + colour + harmonics), own + colour, atol=1e-9)
