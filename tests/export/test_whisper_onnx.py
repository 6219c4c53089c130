"""A Whisper's ONNX export decodes as the live model does, here and in sherpa-onnx."""

import base64
import functools

import numpy as np
import pytest

from paddlespeech_ckpt.devices.onnx_session import Session
from paddlespeech_ckpt.export.onnx import export_to_onnx
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.loading import open_for_inference
from paddlespeech_ckpt.models import onnx_writer
from paddlespeech_ckpt.models.whisper.sample import write_sample
from tests.support.speech import CLIPS
from tools.benchmarks.sherpa import in_sherpa_onnx

SHORT = "decode.window=short"


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    write_sample(folder := tmp_path_factory.mktemp("whisper"), decoder_layers=2)
    return folder


@pytest.fixture(scope="module")
def exported(sample, tmp_path_factory):
    @functools.cache
    def export(*overrides, is_int8=False):
        out = tmp_path_factory.mktemp("onnx")
        export_to_onnx(*open_model(sample, "cpu", overrides=overrides), out, is_int8)
        return out

    return export


def heard_by(model, *overrides, clips=CLIPS[:4], **options):
    return open_for_inference(model, overrides=overrides)[1].transcribe_all(clips, **options)


@pytest.mark.parametrize(
    "keys",
    [
        "window: auto",  # An untuned model hears full windows.
        "window: short, method: beam, beam_size: 3, batch_size: 3",
        "window: short, prompt: A, hotwords: [Xq], hotword_bonus: 1, language: de",
    ],
)
def test_an_export_gives_the_live_models_texts_languages_and_times(sample, exported, keys):
    languages = ["zh", None, None, "no"]
    expected = heard_by(sample, f"decode={{{keys}}}", languages=languages)
    actual = heard_by(exported(), f"decode={{{keys}}}", languages=languages)
    assert any(heard.words for heard in expected)
    for ours, live in zip(actual, expected, strict=True):
        assert (ours.text, ours.language) == (live.text, live.language)
        for word, same in zip(ours.words, live.words, strict=True):
            assert (word.start, word.end) == pytest.approx((same.start, same.end), abs=0.021)
            assert word.confidence == pytest.approx(same.confidence, rel=1e-3)


def test_in_int8_a_text_does_not_depend_on_its_batch(exported):
    folder = exported(is_int8=True)
    together, alone = (heard_by(folder, SHORT, f"decode.batch_size={size}") for size in (4, 1))
    assert [heard.text for heard in together] == [heard.text for heard in alone]


def test_int8_stays_near_float32(exported):
    mel = np.random.default_rng(0).uniform(-1, 1, (1, 20, 60)).astype(np.float32)
    logits = []
    for folder in (exported(), exported(is_int8=True)):
        keys, values = Session(folder / "encoder.onnx")({"mel": mel})
        cache = np.zeros((2, 1, 448, 16), np.float32)
        inputs = {
            "tokens": np.array([[5, 80, 200]]),
            "in_n_layer_self_k_cache": cache,
            "in_n_layer_self_v_cache": cache,
            "n_layer_cross_k": keys,
            "n_layer_cross_v": values,
            "offset": np.array([0]),
        }
        logits.append(Session(folder / "decoder.onnx")(inputs)[0])
    assert 0 < (logits[1] - logits[0]).std() < 0.05 * logits[0].std()


@pytest.mark.parametrize("frames", [0, 1, 37, 2950])
def test_the_zeros_that_sherpa_onnx_appends_become_our_window(exported, frames):
    clip = np.random.default_rng(0).uniform(-1, 1, (1, 20, frames)).astype(np.float32)
    mel = np.pad(clip, ((0, 0), (0, 0), (0, min(1000, 3000 - frames))))
    short = min(1500, (frames + 1) // 2 + 50)
    for folder, positions in ((exported(), 1500), (exported(SHORT), short)):
        assert Session(folder / "encoder.onnx")({"mel": mel})[0].shape[4] == positions


def test_tokens_are_spelled_as_their_bytes(sample, exported):
    rows = (line.split() for line in (exported() / "tokens.txt").read_text().splitlines())
    table = {int(number): base64.b64decode(spelled) for spelled, number in rows}
    tokens = open_model(sample, "cpu")[0].tokens.encode("né 你好\xad")
    assert b"".join(table[token] for token in tokens).decode() == " né 你好\xad"


def test_sherpa_onnx_keeps_a_models_only_language_and_else_detects_one(sample, exported):
    def metadata(*overrides):
        return Session(exported(*overrides) / "encoder.onnx").metadata

    ids = open_model(sample, "cpu")[0].tokens.ids
    prompt = [ids[f"<|{name}|>"] for name in ("startoftranscript", "de", "transcribe")]
    assert metadata("model.language=de")["sot_sequence"] == ",".join(map(str, prompt))
    assert metadata("model.language=de")["is_multilingual"] == "0"
    found = in_sherpa_onnx(exported(), CLIPS[:4], language="")
    assert [result.lang for result in found] == [heard.language for heard in heard_by(sample)]


@pytest.mark.parametrize("is_int8", [False, True])
def test_large_graphs_keep_their_weights_beside_them(sample, exported, is_int8, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnx_writer, "_MOST_EMBEDDED_BYTES", 0)
        export_to_onnx(*open_model(sample, "cpu"), tmp_path, is_int8)
    assert (tmp_path / "encoder.onnx").stat().st_size < (
        tmp_path / "encoder.weights"
    ).stat().st_size
    embedded = exported(is_int8=True) if is_int8 else exported()
    assert heard_by(tmp_path, SHORT) == heard_by(embedded, SHORT)
    clips = [CLIPS[0], CLIPS[0][:160]]
    outside, inside = (in_sherpa_onnx(folder, clips) for folder in (tmp_path, embedded))
    assert [result.text for result in outside] == [result.text for result in inside]
