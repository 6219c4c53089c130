"""FastSpeech2 with several states for each symbol, as festvox_ru/tts has it."""

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.export.onnx import export_to_onnx
from paddlespeech_ckpt.inference.usable import for_inference
from paddlespeech_ckpt.models.fastspeech2.network import Prosody, prosody_losses
from paddlespeech_ckpt.models.fastspeech2.settings import duration_length_rule
from paddlespeech_ckpt.text.pronunciation import SPACE
from tests.models.cases import fastspeech2 as case
from tests.support import fitting

KEYS = [
    "model.states=3",
    "model.duration_loss=gamma",
    "model.decoder_attention=false",
    "data.spaces=false",
    "data.hop_length=160",
]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    rows = fitting.short_rows(2)
    task, batch = fitting.prepare(tmp_path_factory.mktemp("states"), case.RECIPE, rows, KEYS)
    paddle.seed(0)
    network = task.build_model()
    fitting.fit(task, network, batch, 60, case.LEARNING_RATE)
    return task, network, batch


def test_it_learns_to_speak(fitted):
    with paddle.no_grad():
        case.judge(*fitted)


def test_each_symbol_gets_a_frame_for_each_state(fitted):
    task, network, batch = fitted
    durations = task.durations(network, batch)
    assert [len(row) for row in durations] == batch["tokens_lengths"].tolist()
    assert [row.sum() for row in durations] == batch["frames_lengths"].tolist()
    assert min(row.min() for row in durations) >= 3
    utterance = batch["utterances"][0]
    assert duration_length_rule(task.recipe, utterance, "ab", 12) is None
    assert "needs 12" in duration_length_rule(task.recipe, utterance, "ab", 11)


def test_spaces_are_no_symbols(fitted):
    task, network, batch = fitted
    word = batch["utterances"][0].text.split()[0]
    assert SPACE not in task.tokens.ids
    assert for_inference(task, network).read(f"{word} {word}") == [list(word * 2)]


def test_listed_durations_are_shared_among_the_states(tmp_path):
    row = fitting.short_rows(1)[0] | {"phones": ["a", "b"]}
    frames = fitting.prepare(tmp_path, case.RECIPE, [row], KEYS)[1]["frames"].shape[1]
    rows, keys = [row | {"durations": [4, frames - 4]}], [*KEYS, "data.text=phones"]
    durations = fitting.prepare(tmp_path, case.RECIPE, rows, keys)[1]["durations"].reshape([4, 3])
    assert durations[1].tolist() == [1, 1, 2]
    assert durations.sum(1).tolist() == [0, 4, frames - 4, 0]


@pytest.mark.parametrize(("loss", "best"), [("gamma", 8), ("log_mse", 5)])
def test_the_gamma_loss_is_least_at_the_mean_duration(loss, best):
    zeros = paddle.zeros([1, 2])
    truth = Prosody(paddle.to_tensor([[1, 15]]), zeros, zeros)

    def cost(frames):
        predicted = Prosody(zeros + float(np.log1p(frames)), zeros, zeros)
        return float(prosody_losses(predicted, truth, paddle.to_tensor([2]), loss)["duration"])

    assert min(range(16), key=cost) == best


@pytest.mark.slow
def test_its_onnx_export_speaks_alike(fitted, tmp_path):
    task, network, batch = fitted
    export_to_onnx(task, network, tmp_path / "exported")
    text, mel = batch["utterances"][0].text, task.data.mel()
    live, exported = for_inference(task, network), load_model(tmp_path / "exported")
    assert np.abs(mel(exported.synthesize(text)) - mel(live.synthesize(text))).mean() < 0.02
