"""A voice of Piper speaks and is tuned here."""

import shutil
import signal
import sys

import numpy as np
import pytest
import soundfile

from paddlespeech_ckpt import InputError, load_model
from paddlespeech_ckpt.inference.pretrained_models import untuned_task
from paddlespeech_ckpt.pretrained.piper.source import PiperSource
from paddlespeech_ckpt.recipe.loading import load_recipe
from tests.support import runs
from tests.support.faults import kill_at_step
from tests.support.piper import CHECKPOINT, CY_SAYS_ONE_TWO, SAMPLE, assert_same_speech, copy_sample
from tests.support.processes import ROOT, cli


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    return load_model(copy_sample(tmp_path_factory.mktemp("noisy"), inference={}), "cpu")


def test_a_voices_name_asks_for_the_extra_that_has_all_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match=r"extra \[piper\]"):
        PiperSource("en_US-ljspeech-medium")


def test_a_checkpoint_says_what_it_says_in_pytorch(tmp_path):
    speech = "--text", "One, two.", "--speaker", "cy", "--out", tmp_path / "a.wav"
    cli("synthesize", CHECKPOINT, *speech).expect(0)
    samples, rate = soundfile.read(tmp_path / "a.wav")
    assert rate == 16000
    assert_same_speech(samples, np.load(CY_SAYS_ONE_TWO))


def test_speech_has_noise_and_is_the_same_every_time(noisy):
    first = noisy.synthesize("One, two.", "cy")
    assert not np.array_equal(first, load_model(CHECKPOINT, "cpu").synthesize("One, two.", "cy"))
    assert not np.array_equal(first, noisy.synthesize("One, two.", "ann"))
    np.testing.assert_array_equal(first, noisy.synthesize("One, two.", "cy"))
    assert len(noisy.synthesize("One, two.", "cy", speed=0.25)) > 2 * len(first)


def test_a_vocoder_and_a_pitch_are_refused(noisy):
    with pytest.raises(InputError, match="no control of its pitch"):
        noisy.synthesize("one", pitch=1.2)
    with pytest.raises(InputError, match="makes its samples itself"):
        noisy.synthesize("one", vocoder=load_model(ROOT / "tests/formats/v1/vocoder", "cpu"))


def test_a_phoneme_that_the_voice_lacks_is_left_out_with_a_warning(noisy, caplog):
    assert noisy.read("[[aжb]]") == [["a", "b"]]
    assert "not trained on 'ж'" in caplog.text


def test_a_checkpoint_brings_every_layer():
    task = untuned_task(str(CHECKPOINT))
    assert task.new_layers == ()


def test_a_checkpoint_goes_on_with_pipers_optimizer_and_its_own_noise(tmp_path):
    path = copy_sample(tmp_path, inference={"noise_scale": 0.6})
    recipe = load_recipe("tts/vits", [f"model.pretrained={path}"], kinds=("configs",))
    assert (recipe.optimizer.name, recipe.optimizer.lr) == ("adamw", 2e-4)
    assert (recipe.optimizer.groups, recipe.model.noise_scale) == ((), 0.6)


def test_the_json_is_found_where_pipers_training_leaves_it(tmp_path):
    logs = tmp_path / "lightning_logs/version_0/checkpoints"
    logs.mkdir(parents=True)
    moved = shutil.move(copy_sample(tmp_path), logs)
    assert PiperSource(moved).config_file == tmp_path / "config.json"
    (tmp_path / "config.json").unlink()
    with pytest.raises(InputError, match=r"Copy that to .*voice\.ckpt\.json"):
        PiperSource(moved)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"audio": {}}, "config.json: audio.sample_rate: Field required"),
        ({"num_speakers": 2}, "has 2 speakers, and voice.ckpt has 3"),
        ({"phoneme_id_map": {"_": [0], "^": [1]}}, r"has no '\$'"),
        ({"phoneme_id_map": {"_": [0], "^": [1], "$": [170]}}, "the id 170"),
        ({"phoneme_type": "pinyin"}, "'pinyin' is not supported"),
    ],
)
def test_a_json_that_does_not_fit_says_why(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load_model(copy_sample(tmp_path, **changes), "cpu")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.ckpt", CHECKPOINT.read_bytes()[:9000], "is cut off"),
        ("a.onnx", b"version https://git-lfs", "not an ONNX file"),
        ("a.onnx", b"", "not laid out as Piper's"),
        ("a.onnx", (SAMPLE.parent / "v1_onnx/u2/model.onnx").read_bytes(), "8-bit weights"),
        ("a.onnx", None, "there is no such voice"),
    ],
    ids=range(5),
)
def test_a_file_that_is_no_voice_says_why(tmp_path, name, content, message):
    shutil.copy(SAMPLE / "config.json", tmp_path / f"{name}.json")
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / name, "cpu")


def test_a_tuned_voice_keeps_its_ids_and_resumes_without_the_file(tmp_path, out):
    path = copy_sample(tmp_path / "voice")
    text = f"""\
extends: tts/vits_small
model: {{pretrained: {path}, discriminator: null}}
data: {{train: train.jsonl, dev: dev.jsonl, batch_seconds: 2}}
train: {{stop: 2 steps, device: cpu}}
checkpoint: {{every: 1 step}}
"""
    recipe = runs.write_recipe(tmp_path, text)
    rows = [row | {"speaker": "new"} for row in runs.sample_rows("train", 4)]
    runs.write_jsonl(tmp_path / "train.jsonl", [*rows[1:], rows[0] | {"text": "[[ж]]"}])
    runs.train(recipe, out, faults=kill_at_step(2)).expect(-signal.SIGKILL)
    shutil.rmtree(path.parent)
    assert "Resuming" in runs.train(recipe, out).expect(0).stderr

    old, new = load_model(CHECKPOINT, "cpu"), load_model(out, "cpu")
    assert (new.speakers, new.tokenizer.symbols) == (["new"], [*old.tokenizer.symbols, "ж"])
    before, after = (voice.model.text_encoder.embedding.weight.numpy() for voice in (old, new))
    np.testing.assert_allclose(after[:-1], before, atol=1e-3)
    assert len(new.synthesize("[[ж]]"))
