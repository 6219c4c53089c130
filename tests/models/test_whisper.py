"""Whisper's training side, on a tiny model with random weights."""

import json
from unittest import mock

import numpy as np
import pytest
import soundfile

from paddlespeech_ckpt.checkpoint.run_folder import RunFolder
from paddlespeech_ckpt.data.batching.batch import collate
from paddlespeech_ckpt.data.utterance import Utterance
from paddlespeech_ckpt.devices.device import upload
from paddlespeech_ckpt.errors import InputError
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.job.preparation import read_splits
from paddlespeech_ckpt.models.whisper import timing
from paddlespeech_ckpt.models.whisper.sample import write_sample
from paddlespeech_ckpt.modules import transformer
from paddlespeech_ckpt.modules.recompute import recompute_blocks
from paddlespeech_ckpt.pretrained.hub.source import Source
from paddlespeech_ckpt.recipe.loading import load_recipe
from tests.support import runs


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    write_sample(folder := tmp_path_factory.mktemp("whisper"))
    return folder


def batch_of(task, *clips):
    """Each clip is (frames, text, language)."""
    utterances = [Utterance("", "", text, language=language) for _, text, language in clips]
    examples = [
        task.example(
            utterance, np.random.default_rng(frames).standard_normal((frames, 20), "f"), None
        )
        for utterance, (frames, _, _) in zip(utterances, clips, strict=True)
    ]
    return {k: upload(v) for k, v in collate(examples).items()} | {"utterances": utterances}


def test_a_clips_loss_does_not_depend_on_its_batch(sample):
    task, network = open_model(sample, "cpu")
    clips = [(31, "a long text", "de"), (120, "b", None), (64, "你好", "zh-CN")]
    alone = [float(task.loss(network, batch_of(task, clip))["loss"]) for clip in clips]
    together = task.loss(network, batch_of(task, *clips))["loss"]
    assert float(together) == pytest.approx(np.mean(alone), rel=1e-5)


def test_folded_cross_attention_gives_the_same_loss_gradients_tokens_and_times(sample):
    def results(few_queries):
        task, network = open_model(sample, "cpu", overrides=["decode.window=short"])
        for block in network.decoder.blocks:
            bias = block.cross_attention.value.bias
            bias.set_value(np.linspace(-1, 1, bias.shape[0], dtype="float32"))
        batch = batch_of(task, (31, "abc", "de"), (50, "d", "en"))
        with (
            mock.patch.object(transformer, "_FEW_QUERIES", few_queries),
            mock.patch.object(timing, "token_starts", wraps=timing.token_starts) as timed,
        ):
            (loss := task.loss(network, batch)["loss"]).backward()
            pieces = task.decode_pieces(network, batch, with_times=True)
        assert timed.called
        return [
            loss.numpy(),
            *(parameter.grad.numpy() for parameter in network.parameters()),
            *(piece.tokens for piece in pieces),
            *(call.args[0] for call in timed.call_args_list),  # the scores that place the words
        ]

    for projected, folded in zip(results(0), results(10**6), strict=True):
        np.testing.assert_allclose(folded, projected, rtol=1e-4, atol=1e-5)


def test_recomputation_gives_the_same_gradients(sample):
    gradients = []
    for is_recomputed in (False, True):
        task, network = open_model(sample, "cpu")
        if is_recomputed:
            assert recompute_blocks(network, "fp32") == 2
        task.loss(network, batch_of(task, (31, "abc", "de"), (50, "d", "en")))["loss"].backward()
        gradients.append([parameter.grad.numpy() for parameter in network.parameters()])
    for plain, recomputed in zip(*gradients, strict=True):
        np.testing.assert_allclose(recomputed, plain, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("window", "frames"), [("short", 132), ("full", 3000)])
def test_the_window_is_short_unless_the_full_one_is_asked_for(sample, window, frames):
    task, _ = open_model(sample, "cpu", overrides=[f"model.window={window}"])
    assert batch_of(task, (31, "a", None))["features"].shape == [1, frames, 20]


@pytest.mark.parametrize(
    ("of_run", "own", "expected"),
    [("null", "de", "de"), ("null", "ZH_tw", "zh"), ("en", "de", "en"), ("no", None, "no")],
)
def test_the_runs_language_comes_before_an_utterances(sample, of_run, own, expected):
    task, _ = open_model(sample, "cpu", overrides=[f"model.language={of_run}"])
    (token,) = batch_of(task, (10, "a", own))["language"].tolist()
    assert task.tokens.symbols[token] == f"<|{expected}|>"


def test_an_unknown_language_is_trained_as_the_detected_one(sample):
    task, network = open_model(sample, "cpu", overrides=["decode.window=short"])
    unknown = batch_of(task, (50, "a", "xx"))
    detected = task.recognise(network, unknown, with_times=False)[0].language
    losses = {
        code: float(task.loss(network, batch_of(task, (50, "a", code)))["loss"])
        for code in task.tokens.languages
    }
    found = float(task.loss(network, unknown)["loss"])
    assert [code for code, loss in losses.items() if loss == found] == [detected]


def test_what_is_too_long_is_dropped_by_name(sample, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, 480_200)
    soundfile.write(tmp_path / "fits.wav", noise[:480_000], 16000)
    soundfile.write(tmp_path / "long.wav", noise, 16000)
    rows = [
        {"id": "fits", "audio": "fits.wav", "text": "a" * 443},
        {"id": "wordy", "audio": "fits.wav", "text": "a" * 444},
        {"id": "long", "audio": "long.wav", "text": "a"},
    ]
    listing = runs.write_jsonl(tmp_path / "train.jsonl", rows)
    (tmp_path / "recipe.yaml").write_text(
        f"extends: asr/whisper\nmodel: {{pretrained: {sample}}}\n"
        f"data: {{train: {listing}, dev: {listing}, max_seconds: 60, max_dropped: 1, workers: 1}}"
    )
    splits = read_splits(load_recipe(str(tmp_path / "recipe.yaml")), RunFolder(tmp_path), None)
    reasons = {d.utterance.id: d.reason for d in splits.by_name["train"].dropped}
    assert reasons == {
        "wordy": "text too long: 445 tokens, and Whisper takes 444",
        "long": "too long: 30.01 s, and Whisper's window is 30 s",
    }
    # A dev set keeps them, because dropping them would flatter the score.
    assert splits.by_name["dev"].dropped == []


def test_a_dev_clip_and_text_beyond_the_limits_are_still_scored(sample):
    task, network = open_model(sample, "cpu")
    batch = batch_of(task, (3100, "a" * 500, "en"))
    assert np.isfinite(float(task.score(network, batch)["loss"]))
    first, second = task.decode_pieces(network, batch)
    assert len(first.features) + len(second.features) == 3100


def test_tensors_survive_the_way_to_transformers_and_back(sample):
    task, network = open_model(sample, "cpu")
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    np.testing.assert_equal(task.to_pretrained(weights), Source(str(sample)).read_weights())


def test_a_text_that_spells_a_special_token_stays_text(sample):
    tokenizer = open_model(sample, "cpu")[0].tokens
    text = "é <|endoftext|> 好"
    assert tokenizer.decode(tokenizer.encode(text)) == text


@pytest.mark.parametrize(
    ("override", "config", "message"),
    [
        ("model.language=xx", {}, "no language 'xx'. Choose the nearest of: de, en, no, zh"),
        ("decode.language=xx", {}, "decode.language"),
        ("data.sample_rate=8000", {}, "Whisper takes 16000 Hz"),
        ("seed=0", {"scale_embedding": True}, "not supported .scale_embedding"),
        ("seed=0", {"decoder_layers": 2}, "has no tensor 'decoder.layers.1"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, override, config, message):
    write_sample(tmp_path)
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | config))
    with pytest.raises(InputError, match=message):
        open_model(tmp_path, "cpu", overrides=[override])


def test_an_english_only_model_is_told_no_language(tmp_path):
    write_sample(tmp_path, is_multilingual=False)
    task, network = open_model(tmp_path, "cpu", overrides=["model.language=en"])
    prompt = [task.tokens.symbols[token] for token in task.tokens.prompt(-1)]
    assert prompt == ["<|startoftranscript|>", "<|notimestamps|>"]
    assert np.isfinite(float(task.score(network, batch_of(task, (30, "a", "de")))["loss"]))
    with pytest.raises(InputError, match="only English"):
        open_model(tmp_path, "cpu", overrides=["model.language=de"])
