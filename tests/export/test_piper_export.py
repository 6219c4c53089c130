"""An exported VITS speaks in Piper, in sherpa-onnx and here, and can be tuned again."""

import functools
import shutil

import numpy as np
import pytest
import sherpa_onnx

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.inference.pretrained_models import untuned_task
from paddlespeech_ckpt.tokenizers.espeak import phonemize
from tests.support import runs
from tests.support.piper import assert_same_speech, copy_sample, piper_says
from tests.support.processes import cli

pytestmark = pytest.mark.slow

TEXT = "Six, two one"  # After a full stop, sherpa-onnx adds an empty sentence of characters.
FROM_SCRATCH = """\
extends: tts/vits_small
model: {discriminator: null, encoder_layers: 1, flow_couplings: 1, flow_layers: 1}
data: {train: train.jsonl, dev: dev.jsonl, text: characters}
train: {stop: 1 step, device: cpu}
"""


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    """A live voice, its export and a speaker: of several, or alone and reading characters."""

    @functools.cache
    def get(kind):
        folder = tmp_path_factory.mktemp(kind)
        if kind == "espeak":
            model = copy_sample(folder, inference={})
        else:
            recipe, model = runs.write_recipe(folder, FROM_SCRATCH), folder / "run"
            rows = [row | {"speaker": "ann", "text": TEXT} for row in runs.sample_rows("train", 3)]
            runs.write_jsonl(folder / "train.jsonl", rows)
            runs.train(recipe, model).expect(0)
        cli("export", model, "--format", "onnx", "--out", folder / "onnx").expect(0)
        voice = load_model(model, "cpu")
        speaker = len(voice.speakers) - 1
        return voice.synthesize(TEXT, voice.speakers[speaker]), folder / "onnx", speaker

    return get


@pytest.fixture(params=["espeak", "characters"])
def exported(request, voices):
    return voices(request.param)


def test_piper_says_what_the_live_voice_says(exported):
    expected, folder, speaker = exported
    assert_same_speech(*piper_says(folder / "model.onnx", TEXT, speaker_id=speaker), expected)


@pytest.mark.parametrize("kind", ["espeak", "characters"])
def test_sherpa_onnx_says_what_the_live_voice_says(voices, kind):
    expected, folder, speaker = voices(kind)
    files = {"model": str(folder / "model.onnx"), "tokens": str(folder / "tokens.txt")}
    model = sherpa_onnx.OfflineTtsModelConfig(sherpa_onnx.OfflineTtsVitsModelConfig(**files))
    request = sherpa_onnx.GenerationConfig()
    request.sid, request.silence_scale = speaker, 1
    if kind == "espeak":  # Since version 2, sherpa-onnx has no eSpeak NG of its own.
        request.phoneme_codepoints = [list(map(ord, part)) for part in phonemize(TEXT, "en-us")]
    speech = sherpa_onnx.OfflineTts(sherpa_onnx.OfflineTtsConfig(model)).generate(TEXT, request)
    assert_same_speech(np.array(speech.samples), expected)


def test_the_export_speaks_here_and_is_a_pretrained_voice_again(exported, tmp_path):
    expected, folder, speaker = exported
    for name in ("model.onnx", "model.onnx.json"):
        shutil.copy(folder / name, tmp_path)
    for path in (folder, tmp_path / "model.onnx"):
        voice = load_model(path, "cpu")
        assert_same_speech(voice.synthesize(TEXT, voice.speakers[speaker]), expected)
    assert "posterior_encoder." in untuned_task(str(folder)).new_layers


def test_a_single_speakers_export_is_tuned_on_several(voices, tmp_path, out):
    pretrained = f"model.pretrained={voices('characters')[1]}"
    recipe, stages = runs.write_recipe(tmp_path, FROM_SCRATCH), "model.tuning.encoder_steps=1"
    ended = runs.train(recipe, out, pretrained, stages, "train.stop=2 steps").expect(0)
    assert "left new: speakers.weight" in ended.stderr
    voice = load_model(out, "cpu")
    assert len(voice.speakers) > 1
    assert voice.model.duration_predictor.speaker.weight.abs().sum() > 0  # It began at zero.
