"""wav2vec2 on tiny random models. tests/pretrained compares it with transformers."""

import json

import numpy as np
import paddle
import pytest
from safetensors.numpy import load_file, save_file

from paddlespeech_ckpt import InputError, load_model
from paddlespeech_ckpt.data.utterance import Utterance
from paddlespeech_ckpt.export.transformers import export_for_transformers
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.pretrained_models import (
    load_pretrained_weights,
)
from paddlespeech_ckpt.models.table import MODELS
from paddlespeech_ckpt.models.wav2vec2.sample import write_sample
from paddlespeech_ckpt.modules import kernels
from paddlespeech_ckpt.recipe.loading import load_recipe
from paddlespeech_ckpt.recipe.task_building import create_task
from tests.support import runs

XLS_R = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
AUDIO = runs.SAMPLE / "audio/test_000.ogg"
POSITIONS = "wav2vec2.encoder.pos_conv_embed.conv."


@pytest.fixture
def sample(tmp_path):
    write_sample(tmp_path / "sample")
    return tmp_path / "sample"


def utterance(text, seconds=1.0):
    return Utterance("u", "", text, duration=seconds)


def task_for(folder, text, *overrides):
    settings = [f"model.pretrained={folder}", *overrides]
    recipe = load_recipe("asr/wav2vec2", settings, kinds=("configs",))
    return create_task(recipe, MODELS["wav2vec2"].learn_assets(recipe, [utterance(text)]))


def weights_of(task):
    network = task.build_model()
    load_pretrained_weights(task, network)
    return {name: tensor.numpy() for name, tensor in network.state_dict().items()}


def logits_of(network, samples, lengths, masked=None):
    logits, frames = network(paddle.to_tensor(samples), paddle.to_tensor(lengths), masked)
    return [rows[:count] for rows, count in zip(logits.numpy(), frames.tolist(), strict=True)]


@pytest.mark.parametrize("changes", [{}, XLS_R])
def test_a_clips_output_depends_neither_on_its_batch_nor_on_the_form(
    tmp_path, monkeypatch, changes
):
    write_sample(tmp_path, **changes)
    task, network = open_model(tmp_path, "cpu")
    rng = np.random.default_rng(0)
    lengths = [45000, 360, 64 * 320 + 40, 65 * 320 + 39, 65 * 320 + 40, int(rng.integers(9000))]
    samples = rng.normal(1, 1, (len(lengths), 45000)).astype(np.float32)  # The padding is noise.
    alone = [logits_of(network, samples[n : n + 1, :k], [k])[0] for n, k in enumerate(lengths)]
    assert [len(rows) for rows in alone] == [task.assets.frontend.frames(k) for k in lengths]
    batched = logits_of(network, samples, lengths)
    monkeypatch.setattr(kernels, "on_cpu", lambda x: False)
    for found in (batched, logits_of(network, samples, lengths)):
        np.testing.assert_allclose(np.concatenate(found), np.concatenate(alone), atol=1e-4)


def test_time_masks_cover_their_share_and_hide_the_audio(sample):
    task = task_for(sample, "a", "data.time_masks={share: 0.1, frames: 4}")
    rng, clip = np.random.default_rng(0), np.ones(8000, np.float32)
    masks = [task.example(utterance("a"), clip, rng)["masked"] for _ in range(500)]
    assert np.mean(masks) == pytest.approx(0.1, abs=0.015)
    assert "masked" not in task.example(utterance("a"), clip, None)

    network = open_model(sample, "cpu")[1]
    clips = rng.normal(size=(2, 8000)).astype(np.float32)
    assert not np.allclose(*logits_of(network, clips, [8000, 8000]), atol=1e-2)
    hidden = logits_of(network, clips, [8000, 8000], paddle.ones([2, len(masks[0])]))
    np.testing.assert_allclose(*hidden, atol=1e-5)


def test_a_clip_needs_a_frame_for_each_label_and_any_clip_can_be_transcribed(sample):
    task = task_for(sample, "aab")
    four_frames = 360 + 3 * 320
    assert task.reject(utterance("aab", four_frames / 16000), 1.0) is None
    assert "too short" in task.reject(utterance("aab", (four_frames - 1) / 16000), 1.0)
    assert "too short" in task.reject(utterance("aab", four_frames / 16000), 1.1)
    click = task.assets.frontend(np.arange(5, dtype=np.float32))
    assert len(logits_of(task.build_model(), click[None], [len(click)])[0]) == 1


@pytest.mark.parametrize("text", ["it's on", "IT'S ON"])
def test_the_models_own_table_is_kept_in_the_case_of_the_text(sample, text):
    tokens = task_for(sample, text, "data.normalise=[]").tokens
    vocabulary = json.loads((sample / "vocab.json").read_text())
    assert tokens.encode(text) == [vocabulary[letter] for letter in "IT'S|ON"]
    assert tokens.decode([0, 1, 2, 3, *tokens.encode(text)]) == text


def test_a_new_table_keeps_the_rows_that_it_shares(sample):
    task = task_for(sample, "да ok")
    assert task.tokens.symbols == ["<blank>", "<unk>", "<space>", "k", "o", "а", "д", "<eos>"]
    vocabulary = json.loads((sample / "vocab.json").read_text())
    old, new = load_file(sample / "model.safetensors"), weights_of(task)
    rows = [vocabulary[token] for token in ("<pad>", "<unk>", "|", "K", "O")]
    np.testing.assert_array_equal(new["output.weight"].T[:5], old["lm_head.weight"][rows])
    np.testing.assert_array_equal(new["output.bias"][:5], old["lm_head.bias"][rows])
    assert not np.isin(new["output.weight"].T[5:7], old["lm_head.weight"]).any()
    assert len(task_for(sample, "ok", "data.tokens=characters").tokens) == 6


def test_a_model_that_was_only_pre_trained_gets_an_output_layer(sample, tmp_path):
    write_sample(bare := tmp_path / "bare", architectures=["Wav2Vec2ForPreTraining"])
    tensors = {k: v for k, v in load_file(bare / "model.safetensors").items() if "lm_head" not in k}
    for number, old in enumerate(("weight_g", "weight_v")):
        new = f"{POSITIONS}parametrizations.weight.original{number}"
        tensors[new] = tensors.pop(POSITIONS + old) * (1 + number)  # Only the direction counts.
    save_file(tensors | {"quantizer.codevectors": np.ones(3)}, bare / "model.safetensors")
    found, expected = (weights_of(task_for(folder, "да")) for folder in (bare, sample))
    assert found["output.weight"].shape == (32, 6)
    for name in found.keys() - {"output.weight", "output.bias"}:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-6)
    with pytest.raises(InputError, match="cannot write text yet"):
        load_model(bare, "cpu")


@pytest.mark.parametrize(
    ("changes", "overrides", "message"),
    [
        ({}, ["data.tokens=pretrained"], "has no tokens for д"),
        ({}, ["data.sample_rate=8000"], "takes 16000 Hz"),
        ({"adapter_attn_dim": 16}, [], "not supported .adapter_attn_dim is 16"),
        ({"num_attention_heads": 5}, [], "not a multiple of 5"),
        ({"model_type": "hubert"}, [], "of the type 'hubert'"),
        ({"num_hidden_layers": 2}, [], "has no tensor 'encoder.layers.1"),
        ({"vocab_size": 40}, [], r"output layer is \[32, 32\]"),
    ],
)
def test_what_does_not_fit_is_named(sample, changes, overrides, message):
    config = json.loads((sample / "config.json").read_text())
    (sample / "config.json").write_text(json.dumps(config | changes))
    with pytest.raises(InputError, match=message):
        weights_of(task_for(sample, "дa", *overrides))


def test_a_blank_at_the_end_of_the_table_is_found_and_survives_an_export(sample, tmp_path):
    vocabulary = json.loads((sample / "vocab.json").read_text())
    vocabulary |= {"[PAD]": vocabulary["Z"], "Z": vocabulary.pop("<pad>")}
    (sample / "vocab.json").write_text(json.dumps(vocabulary))
    (sample / "tokenizer_config.json").write_text('{"pad_token": {"content": "[PAD]"}}')
    task = task_for(sample, "z")
    assert (task.tokens.blank, task.tokens.encode("z")) == (31, [0])
    export_for_transformers(task, weights_of(task), tmp_path / "exported")
    assert json.loads((tmp_path / "exported/config.json").read_text())["pad_token_id"] == 31
    before, after = (
        load_model(folder, "cpu").transcribe_all([AUDIO])[0]
        for folder in (sample, tmp_path / "exported")
    )
    assert before.words
    assert before == after


def test_a_run_trains_all_but_the_feature_encoder(trained):
    recipe, run = trained("wav2vec2")
    before = weights_of(task_for(recipe.with_name("wav2vec2_sample"), "a"))
    after = load_model(run, "cpu").model.state_dict()
    unchanged = {name for name in before if np.array_equal(before[name], after[name].numpy())}
    assert unchanged >= {name for name in before if name.startswith("feature_encoder.")}
    assert not unchanged & {"embedding.mask", "blocks.0.expand.weight", "output.weight"}
