"""An ONNX export does what the live model does, in ONNX Runtime and in sherpa-onnx."""

import functools

import kaldi_native_fbank
import numpy as np
import paddle
import pytest

from paddlespeech_ckpt import RunError, load_model
from paddlespeech_ckpt.audio.fbank import Fbank
from paddlespeech_ckpt.devices.onnx_session import Session
from paddlespeech_ckpt.export.onnx import export_to_onnx
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.loading import open_for_inference
from paddlespeech_ckpt.models.ctc import sherpa
from paddlespeech_ckpt.tasks.graph import MAIN_GRAPH, STREAMING_GRAPH, Graph
from tests.support.processes import ROOT, cli
from tests.support.speech import BUNDLE, CLIPS, EXPORTS, RATE, TEXTS, with_pauses
from tools.benchmarks.onnx import sherpa_offline, sherpa_streaming

STORED = ROOT / "tests/formats/v1_runs"


def test_converted_bins_are_much_nearer_to_ours_than_sherpa_onnxs_own():
    samples = with_pauses(CLIPS, 0)
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins, options.mel_opts.high_freq = 0, 80, -400
    fbank = kaldi_native_fbank.OnlineFbank(options)
    fbank.accept_waveform(RATE, (samples * 32768).tolist())
    theirs = np.array([fbank.get_frame(number) for number in range(fbank.num_frames_ready)])
    ours = Fbank(RATE, 80)(samples)
    weight, bias = sherpa.bin_conversion(RATE, ours.mean(axis=0))
    assert (theirs @ weight + bias - ours).std() < 0.4 * (theirs - ours).std()


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @functools.cache
    def export(model, *flags):
        out = tmp_path_factory.mktemp("onnx")
        ended = cli("export", model, "--format", "onnx", "--out", out, *flags).expect(0)
        assert "agrees with the live model" in ended.stderr
        assert "Paddle2ONNX" not in ended.stdout + ended.stderr
        return out

    return export


def assert_same_words(actual, expected):
    assert any(heard.words for heard in expected)
    for one, other in zip(actual, expected, strict=True):
        assert one.text == other.text
        for word, same in zip(one.words, other.words, strict=True):
            assert word.start == pytest.approx(same.start, abs=0.05)
            assert word.confidence == pytest.approx(same.confidence, abs=0.002)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["deepspeech2", "conformer", "u2", "wav2vec2"])
def test_an_exported_recogniser_hears_what_the_live_one_does(name, exported, trained, unbroken):
    # The Conformer subtracts the mean, and has subwords, a word list and a language model.
    path = {"u2": BUNDLE, "deepspeech2": unbroken()}.get(name) or trained(name)[1]
    live, ours = (
        open_for_inference(model, overrides=["decode.method=beam"])[1]
        for model in (path, exported(path))
    )
    loudest = int(np.abs(CLIPS[0]).argmax())
    clips = [*CLIPS[:2], CLIPS[0][loudest : loudest + 300]]
    assert_same_words(ours.transcribe_all(clips), live.transcribe_all(clips))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["deepspeech2", "conformer", "u2", "wav2vec2"])
def test_a_recognisers_graph_takes_a_clip_of_any_length(name, exported, trained, unbroken):
    path = {"u2": BUNDLE, "deepspeech2": unbroken()}.get(name) or trained(name)[1]
    graph = Session(exported(path) / MAIN_GRAPH)
    bins = [int(graph.metadata["feature_dim"])] if name != "wav2vec2" else []
    for length in range(10):
        x = np.random.default_rng(0).standard_normal((1, length, *bins), "f")
        scores, (frames,) = graph({"x": x, "x_lens": np.array([length])})
        assert np.isfinite(scores).all()
        assert 1 <= frames <= scores.shape[1]


@pytest.mark.slow
def test_a_stream_and_sherpa_onnx_take_a_clip_of_any_length(exported):
    transcribe = sherpa_offline(exported(BUNDLE), RATE, 24)
    for milliseconds in (10, 20, 70):
        assert len(transcribe(CLIPS[0][: 16 * milliseconds]).split()) <= 1
    graph = Session(exported(BUNDLE) / STREAMING_GRAPH)
    chunking = sherpa.read_chunking(graph.metadata)
    for frames in range(8):
        features = np.zeros((frames, 24), np.float32)
        scores, *_ = graph(sherpa.chunk_inputs(features, 0, chunking.empty_caches(), chunking))
        assert scores.shape[1] == 1


@pytest.mark.slow
def test_an_export_streams_as_the_live_model_does_with_any_chunks(exported):
    overrides = ["decode={chunk_size: 5, left_chunks: 3}"]
    streams = [
        open_for_inference(m, overrides=overrides)[1].stream() for m in (exported(BUNDLE), BUNDLE)
    ]
    talk = np.concatenate([with_pauses(CLIPS[:1]), CLIPS[1]])
    assert_same_words(*(stream.feed(talk) + stream.flush() for stream in streams))


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--int8",)])
def test_sherpa_onnx_transcribes_whole_utterances_and_streams(exported, flags):
    for client in (sherpa_offline, sherpa_streaming):
        transcribe = client(exported(BUNDLE, *flags), RATE, 24)
        assert [transcribe(clip).strip() for clip in CLIPS] == TEXTS


@pytest.mark.slow
def test_sherpa_onnx_spells_characters_and_spaces_as_we_do(exported, unbroken):
    folder = exported(unbroken())
    rows = [line.split(" ") for line in (folder / "tokens.txt").read_text("utf-8").splitlines()]
    assert rows[:3] == [["<blank>", "0"], ["<unk>", "1"], ["\u2581", "2"]]
    assert set(sherpa_offline(folder, RATE, 12)(CLIPS[0])) <= set("<>unk efghinorstuvwxz")


@pytest.mark.slow
def test_an_exported_voice_and_vocoder_speak_as_the_live_ones_do(exported):
    def speak(voice, vocoder):
        return load_model(voice).synthesize("six two. one", "john", 0.3, 1.4, load_model(vocoder))

    live = STORED / "fastspeech2", STORED / "vocos"
    expected = speak(*live)
    np.testing.assert_allclose(speak(*map(exported, live)), expected, atol=1e-3 * expected.max())


@pytest.mark.slow
def test_voices_and_vocoders_take_one_symbol_and_one_frame(exported):
    archives = ROOT / "tests/formats/paddlespeech_tts"
    for path in (STORED / "vocos", archives / "vocoder.zip"):
        vocoder = load_model(exported(path))
        samples = vocoder(np.full((1, vocoder.mel.mel_bins), -4.0))
        assert samples.shape == (vocoder.mel.hop_length,)
    for path in (
        exported(STORED / "fastspeech2"),
        exported(archives / "voice.zip"),
        EXPORTS / "vits",
    ):
        voice = load_model(path)
        samples = voice.say(voice.read("one")[0][:1], speed=4)
        assert len(samples)
        assert np.isfinite(samples).all()


@pytest.mark.slow
def test_paddlespeechs_voice_and_hifigan_are_exported_from_their_archives(exported):
    samples = ROOT / "tests/formats/paddlespeech_tts"
    voice, vocoder = (load_model(exported(samples / n)) for n in ("voice.zip", "vocoder.zip"))
    expected = np.load(samples / "p226_says_one_two.npy")  # by PaddleSpeech itself
    np.testing.assert_allclose(
        voice.synthesize("One, two.", "p226", vocoder=vocoder), expected, atol=1e-4
    )


class Small(paddle.nn.Layer):
    """Its output goes through `spoil` when it is exported, and is right when it is live."""

    def __init__(self, spoil):
        super().__init__()
        self.convolution, self.linear = paddle.nn.Conv1D(64, 128, 3), paddle.nn.Linear(128, 256)
        self.only_for_training, self.spoil = paddle.nn.Linear(256, 256), spoil

    def forward(self, x):
        y = self.linear(self.convolution(x).transpose([0, 2, 1]))
        return y if paddle.in_dynamic_mode() else self.spoil(y)


def export_small(spoil, out, is_int8=False):
    def inputs(length):
        return {"x": np.random.default_rng(0).normal(size=(1, 64, length)).astype("float32")}

    task = open_model(STORED / "vocos")[0]
    paddle.seed(0)
    task.onnx_graphs = lambda layer: {MAIN_GRAPH: Graph(layer, inputs)}
    export_to_onnx(task, Small(spoil), out, is_int8)
    return load_model(out).model(inputs(30))[0]


@pytest.mark.slow
def test_int8_takes_a_quarter_of_the_room_and_changes_little(tmp_path):
    exact, rounded = (export_small(lambda y: y, tmp_path / str(n), bool(n)) for n in (0, 1))
    assert 0 < (rounded - exact).std() < 0.02 * exact.std()
    before, after = ((tmp_path / name / MAIN_GRAPH).stat().st_size for name in "01")
    assert before == pytest.approx(4 * 128 * (64 * 3 + 256), rel=0.05)
    assert after < 0.3 * before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda y: y * 1.01, "off by 0.01"), (paddle.digamma, "cannot convert.*unsupported")],
)
def test_a_wrong_or_impossible_export_is_refused_and_leaves_nothing(spoil, message, tmp_path):
    with pytest.raises(RunError, match=message):
        export_small(spoil, tmp_path / "exported")
    assert not list(tmp_path.iterdir())
