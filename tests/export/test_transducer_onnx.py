"""A FastConformer's ONNX export decodes as the live model does, here and in sherpa-onnx."""

import functools
import json

import kaldi_native_fbank
import numpy as np
import paddle
import pytest

from paddlespeech_ckpt import InputError
from paddlespeech_ckpt.decoding import transducer_search
from paddlespeech_ckpt.devices.onnx_session import Session
from paddlespeech_ckpt.export.onnx import export_to_onnx
from paddlespeech_ckpt.export.paddle_inference import export_for_inference
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.loading import open_for_inference
from paddlespeech_ckpt.inference.usable import for_inference
from paddlespeech_ckpt.models import onnx_writer
from paddlespeech_ckpt.models.parakeet.sample import write_sample
from paddlespeech_ckpt.models.transducer.frontend import NemoLogMel
from paddlespeech_ckpt.models.transducer.onnx import sherpa
from tests.support import fitting
from tests.support.processes import cli
from tests.support.speech import CLIPS, RATE, hiss
from tools.benchmarks.sherpa import in_sherpa_onnx, sherpa_recognizer

# Parakeet has its blank last, and BatchNorm. A model of our own has its blank first.
MODELS = [(row, head) for row in ("parakeet", "transducer") for head in ("ctc", "rnnt", "tdt")]
OWN = """\
extends: asr/transducer_small
data: {mel_bins: 20, speeds: [1.0], tokens: characters}
model: {width: 16, layers: 2, feed_forward: 16, planes: 8, predictor_width: 32, subsampling: 4}
decode: {method: greedy, lm: null}
"""
SPEECH = [
    clip[:length] + hiss(length / RATE) for clip, length in zip(CLIPS, (12800, 8960), strict=False)
]


@paddle.no_grad()
def draw_lively_weights(network, bins, blank):
    """With the usual ones, a network gives one token for ever, whatever it hears."""
    rng = np.random.default_rng(0)
    for name, weight in network.named_parameters():
        drawn = rng.standard_normal(weight.shape, "f")
        if weight.ndim == 1:
            drawn = 0.03 * drawn + name.endswith("weight")
        elif weight.ndim > 2:
            drawn *= np.prod(weight.shape[1:]) ** -0.5
        else:
            drawn *= (0.5 if "blocks" in name else 2) * weight.shape[0] ** -0.5
        weight.set_value(drawn.astype(np.float32))
    network.eval()
    noise = paddle.to_tensor(rng.standard_normal((1, 800, bins), "f")), paddle.to_tensor([800])

    def centre(bias, outputs):
        bias.set_value(bias - outputs.mean(axis=0))

    subsampling = network.encoder.subsampling
    centre(subsampling.output.bias, subsampling(*noise)[0][0])
    if hasattr(network, "joint"):
        audio = network(*noise)[0][0]
        logits = network.joint(audio, paddle.zeros_like(audio))
        centre(network.joint.bias, logits[:, : len(network.joint.bias)])
        network.joint.bias[blank] += 2


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @functools.cache
    def export(row, head, is_int8=False):
        """The task, the network and the export."""
        folder = tmp_path_factory.mktemp(head)
        if row == "parakeet":
            write_sample(folder / "sample", head, scale_input=True, attention_bias=head == "ctc")
            task, network = open_model(folder / "sample", "cpu")
        else:
            task, _ = fitting.prepare(folder, OWN, overrides=[f"model.head={head}"])
            network = task.build_model()
        draw_lively_weights(network, task.shape.bins, task.tokens.blank)
        export_to_onnx(task, network, folder / "onnx", is_int8)
        return task, network, folder / "onnx"

    return export


def assert_same_words(actual, expected):
    assert len(set(expected[0].text)) > 3
    for ours, live in zip(actual, expected, strict=True):
        assert ours.text == live.text
        for word, same in zip(ours.words, live.words, strict=True):
            assert (word.start, word.end) == pytest.approx((same.start, same.end))
            assert word.confidence == pytest.approx(same.confidence, abs=0.002)


@pytest.mark.parametrize(("row", "head"), MODELS)
def test_an_export_gives_the_live_models_words_also_on_very_short_clips(exported, row, head):
    task, network, folder = exported(row, head)
    live = for_inference(task, network)
    ours = open_for_inference(folder)[1]
    assert_same_words(ours.transcribe_all(CLIPS[:2]), live.transcribe_all(CLIPS[:2]))
    short = [task.assets.frontend.extract(hiss(count / RATE)) for count in (1, 320, 1500)]
    assert ours.decode_whole(short, [None] * 3) == live.decode_whole(short, [None] * 3)


def test_an_export_searches_with_a_beam_and_hotwords(exported):
    _, network, folder = exported("parakeet", "tdt")

    def keys(hotword):
        return [f"decode={{method: beam, beam_size: 3, hotwords: [{hotword}], hotword_bonus: 3}}"]

    task, _ = open_model(folder.parent / "sample", "cpu", overrides=keys("l"))
    actual, other = (
        open_for_inference(folder, overrides=keys(hotword))[1].transcribe_all(CLIPS[:1])
        for hotword in ("l", "t")
    )
    assert_same_words(actual, for_inference(task, network).transcribe_all(CLIPS[:1]))
    assert actual[0].text != other[0].text


def sherpas_features(samples, bins, is_ctc):
    """Its log mel spectrogram, from the library that it uses."""
    options = kaldi_native_fbank.FbankOptions()
    options.use_log_fbank = False
    frames = options.frame_opts
    frames.dither, frames.snip_edges, frames.remove_dc_offset = 0, False, False
    frames.window_type = "hann" if is_ctc else "povey"
    mel = options.mel_opts
    mel.num_bins, mel.low_freq, mel.high_freq, mel.is_librosa = bins, 0, 0 if is_ctc else -400, True
    fbank = kaldi_native_fbank.OnlineFbank(options)
    fbank.accept_waveform(RATE, samples.tolist())
    fbank.input_finished()
    power = np.array([fbank.get_frame(number) for number in range(fbank.num_frames_ready)])
    return standardised(np.log(power + 2**-24))


def standardised(features):
    return (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-5)


def test_converted_bins_are_much_nearer_to_ours_than_sherpa_onnxs_own():
    mel = NemoLogMel(RATE, 128)
    ours = standardised(mel(SPEECH[0][80:]))  # Its frames are 5 ms later.
    theirs = sherpas_features(SPEECH[0], 128, is_ctc=False)[: len(ours)]
    assert (theirs @ sherpa.bin_conversion(mel).T - ours).std() < 0.5 * (theirs - ours).std()


@pytest.mark.parametrize(("row", "head"), MODELS)
def test_sherpa_onnx_gives_the_live_models_text(exported, row, head, monkeypatch):
    """Random weights magnify any change of the features, so the live model gets sherpa-onnx's."""
    task, network, folder = exported(row, head)
    if head == "tdt":
        monkeypatch.setattr(transducer_search, "_MOST_LABELS_IN_A_FRAME", 5)  # as it has
    recognizer = sherpa_recognizer(folder)
    streams = [recognizer.create_stream() for _ in SPEECH]
    for stream, samples in zip(streams, SPEECH, strict=True):
        stream.accept_waveform(RATE, samples)
    recognizer.decode_streams(streams)
    for stream, samples in zip(streams, SPEECH, strict=True):
        features = sherpas_features(samples, task.shape.bins, head == "ctc")
        if head != "ctc":
            features = features @ sherpa.bin_conversion(task.assets.frontend.extract).T
        batch = {
            "features": paddle.to_tensor(features[None], "float32"),
            "features_lengths": paddle.to_tensor([len(features)]),
        }
        (live,) = task.recognise(network, batch, False)
        spelled = "".join(token for token in stream.result.tokens if not token.startswith("<"))
        assert spelled.split() == live.text.split()
        assert len(set(live.text)) > 2


@pytest.mark.parametrize("head", ["ctc", "tdt"])
def test_sherpa_onnx_takes_very_short_clips(exported, head):
    clips = [hiss(count / RATE) for count in (80, 320, 1500)]
    assert len(in_sherpa_onnx(exported("parakeet", head)[2], clips)) == 3


def test_int8_stays_near_float32(exported):
    features = np.random.default_rng(0).standard_normal((1, 90, 16), "f")
    inputs = sherpa.encoder_inputs(features, np.array([90]))
    exact, rounded = (
        Session(folder / "encoder.onnx")(inputs)[0]
        for *_, folder in (exported("parakeet", "tdt"), exported("parakeet", "tdt", True))
    )
    assert 0 < (rounded - exact).std() < 0.05 * exact.std()


@pytest.mark.parametrize("head", ["tdt", "ctc"])
def test_sherpa_onnx_finds_the_weights_of_a_large_graph(exported, head, tmp_path, monkeypatch):
    task, network, embedded = exported("parakeet", head)
    monkeypatch.setattr(onnx_writer, "_MOST_EMBEDDED_BYTES", 0)
    export_to_onnx(task, network, tmp_path)
    assert list(tmp_path.glob("*.weights"))
    outside, inside = (in_sherpa_onnx(folder, SPEECH) for folder in (tmp_path, embedded))
    assert [result.text for result in outside] == [result.text for result in inside]


@pytest.mark.slow
def test_a_pretrained_ctc_model_runs_in_paddle_inference(exported, tmp_path):
    task, network, _ = exported("parakeet", "ctc")
    export_for_inference(task, network, {}, tmp_path / "out")  # It checks the result itself.


def test_a_transducer_is_refused_for_paddle_inference(exported, tmp_path):
    task, network, _ = exported("parakeet", "tdt")
    with pytest.raises(InputError, match="Use --format onnx"):
        export_for_inference(task, network, {}, tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["transducer", "parakeet"])
def test_the_export_of_a_run_is_scored_as_the_run(trained, name, tmp_path):
    """The first has subwords and a language model, and the second LoRA."""
    recipe, run = trained(name)
    cli("export", run, "--format", "onnx", "--out", tmp_path).expect(0)
    ours, live = (
        json.loads(cli("evaluate", model, recipe.parent / "test.jsonl", "--json").expect(0).stdout)
        for model in (tmp_path, run)
    )
    assert (ours["wer"], ours["cer"]) == (live["wer"], live["cer"])
