"""Which language Whisper is told, in training, in `transcribe` and in an export."""

import json

import numpy as np
import pytest

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.usable import for_inference
from paddlespeech_ckpt.models.whisper.languages import LanguageChoice
from paddlespeech_ckpt.models.whisper.sample import write_sample
from paddlespeech_ckpt.models.whisper.tokenizer import WhisperTokenizer
from paddlespeech_ckpt.recipe.migration import migrate
from paddlespeech_ckpt.text.languages import base_language
from tests.models.test_whisper_decoding import SPEECH
from tests.support import runs
from tests.support.processes import cli


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    write_sample(folder := tmp_path_factory.mktemp("whisper"))
    return folder


@pytest.mark.parametrize(
    ("code", "ways"),
    [
        (
            "es",
            ["es", "ES", "es-419", "es_MX", "spa", "Spanish", " spanish", "Español", "Castilian"],
        ),
        ("zh", ["zh-CN", "cmn_hans_cn", "zho", "chi", "Mandarin", "Chinese", "中文"]),
        ("pt", ["Brazilian Portuguese", "Portuguese (Brazil)"]),
        ("yue", ["yue", "Cantonese"]),
        ("klingonese", ["Klingonese"]),
    ],
)
def test_a_language_may_be_written_in_many_ways(code, ways):
    assert {base_language(way) for way in ways} == {code}


def languages_heard(model, listing, *overrides):
    ended = cli("transcribe", model, listing, "--json", *(f"--set={o}" for o in overrides)).expect(
        0
    )
    return [json.loads(line)["language"] for line in ended.stdout.splitlines()], ended.stderr


def test_a_rows_language_is_used_and_the_tuned_one_is_kept(tmp_path, out):
    recipe = runs.write_recipe(tmp_path, runs.TINY_BY_TASK["whisper"].replace("language: en, ", ""))
    rows = runs.sample_rows("train", 4)
    runs.write_jsonl(tmp_path / "train.jsonl", [row | {"language": "Norwegian"} for row in rows])
    runs.train(recipe, out, "train.stop=1 step").expect(0)
    named = [{}, {"lang": "German"}, {"lang": "zh-CN"}, {"lang": "Elvish"}]
    listing = runs.write_jsonl(tmp_path / "new.jsonl", map(dict.__or__, rows, named))
    heard, warnings = languages_heard(out, listing)
    assert heard == ["no", "de", "zh", "no"]
    assert "does not know the language 'Elvish'" in warnings
    detecting = for_inference(*open_model(out, "cpu", overrides=["decode.language=detect"]))
    assert detecting.transcribe_all([rows[0]["audio"]])[0].language != "no"

    cli("export", out, "--format", "transformers", "--out", tmp_path / "hf").expect(0)
    generation = json.loads((tmp_path / "hf/generation_config.json").read_text())
    assert generation["language"] == "<|no|>"
    assert max(generation["suppress_tokens"]) == generation["no_timestamps_token_id"]
    assert load_model(tmp_path / "hf").transcribe_all([rows[0]["audio"]])[0].language == "no"

    runs.write_jsonl(tmp_path / "train.jsonl", [row | {"language": "de"} for row in rows])
    arguments = runs.train_arguments(recipe, out, "train.stop=2 steps")
    assert (
        "'de', which the run's languages.txt lacks"
        in cli(*arguments, "--allow-changed-data").refusal()
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"language": "german", "task": "translate"},
        {"language": "<|de|>", "task": "translate"},
        {"forced_decoder_ids": [[1, 259], [2, 262], [3, 267]]},
    ],
)
def test_a_checkpoints_own_settings_are_followed(tmp_path, settings):
    write_sample(tmp_path)
    (tmp_path / "generation_config.json").write_text(json.dumps(settings))
    task, _ = open_model(tmp_path, "cpu")
    prompt = task.tokens.prompt(task.language_choice.default)
    assert [task.tokens.symbols[token] for token in prompt[1:3]] == ["<|de|>", "<|translate|>"]
    stored = migrate({"model": {"name": "whisper"}, "data": {}}, is_stored=True)["model"]
    task, _ = open_model(tmp_path, "cpu", overrides=[f"model.keep_task={stored['keep_task']}"])
    assert (task.language_choice.default, task.tokens.task) == (None, "transcribe")


@pytest.mark.parametrize(
    ("setting", "is_once"), [("null", True), ("detect", True), ("mixed", False)]
)
def test_a_recordings_language_is_detected_once(sample, monkeypatch, setting, is_once):
    """Here each detection gives another language than the one before."""
    detected, told = [], set()
    prompt = WhisperTokenizer.prompt

    def detect(choice, logits):
        detected.append(choice.candidates[len(detected) % 4])
        return detected[-1]

    monkeypatch.setattr(LanguageChoice, "detect", detect)
    monkeypatch.setattr(WhisperTokenizer, "prompt", lambda own, t: told.add(t) or prompt(own, t))
    overrides = [
        f"decode={{window: short, segment_seconds: 2, batch_size: 1, language: {setting}}}"
    ]
    recogniser = for_inference(
        *open_model(sample, "cpu", overrides=[*overrides, "data.batch_seconds=1"])
    )
    recordings = [np.concatenate(SPEECH * 2), np.concatenate(SPEECH)]
    heard = recogniser.transcribe_all(recordings, with_words=False)
    assert (len(detected) == 2) == (len(told) == 2) == is_once
    assert not is_once or heard[0].language != heard[1].language
