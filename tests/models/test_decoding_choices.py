"""Decoding with fitted networks: rescoring, and a table whose blank is not its first token."""

import dataclasses

import paddle
import pytest

from paddlespeech_ckpt.decoding.ctc_search import Hypothesis
from paddlespeech_ckpt.models.table import MODELS
from paddlespeech_ckpt.tokenizers.table import Tokenizer
from tests.models.cases import conformer, deepspeech2
from tests.support import fitting

pytestmark = pytest.mark.learns


def fitted(case, folder, count):
    task, batch = fitting.prepare(folder, case.RECIPE, fitting.short_rows(count))
    paddle.seed(0)
    network = task.build_model()
    fitting.fit(task, network, batch, 50, case.LEARNING_RATE)
    return task, network, batch


def with_decoding(task, **keys):
    return type(task).create(task.recipe.with_values("decode", **keys), task.assets)


def texts_of(task, network, batch):
    return [text for _, text in task.test(network, batch)]


@pytest.fixture(scope="module")
def misspelling(tmp_path_factory):
    """A fitted Conformer whose CTC output has been changed to prefer, slightly, a wrong letter."""
    task, network, batch = fitted(conformer, tmp_path_factory.mktemp("conformer"), 2)
    texts = [utterance.text for utterance in batch["utterances"]]
    letter = min(set.intersection(*map(set, texts)), key=lambda c: ("".join(texts).count(c), c))
    right, wrong = task.tokens.ids[letter], task.tokens.unknown
    weight, bias = network.output.weight.numpy(), network.output.bias.numpy()
    weight[:, wrong], bias[wrong] = weight[:, right], bias[right] + 0.1
    network.output.weight.set_value(weight)
    network.output.bias.set_value(bias)
    return with_decoding(task, beam_size=16), network, batch


def test_rescoring_corrects_what_the_beam_search_gets_wrong(misspelling):
    task, network, batch = misspelling
    references = [utterance.text for utterance in batch["utterances"]]

    searched = texts_of(with_decoding(task, method="beam"), network, batch)
    without_attention = texts_of(with_decoding(task, attention_weight=0), network, batch)
    rescored = texts_of(with_decoding(task, attention_weight=0.7), network, batch)

    assert not set(searched) & set(references)
    assert without_attention == searched
    assert rescored == references


def test_rescoring_listens_to_each_utterance_and_adds_the_language_model(misspelling):
    task, network, batch = misspelling
    model = with_decoding(task, attention_weight=1)
    outputs = model.forward(network, batch)
    both = [Hypothesis(tuple(task.tokens.encode(u.text)), -1, 0) for u in batch["utterances"]]

    assert [model.choose(network, both, outputs, number) for number in (0, 1)] == both
    unlikely = both[0]._replace(words=-1000)
    assert model.choose(network, [unlikely, both[1]], outputs, 0) == both[1]


class BlankLast(Tokenizer):
    """A letter has the id 0, as in the tables of some pretrained models."""

    def __init__(self, symbols):
        super().__init__(sorted(symbols, key=lambda s: (s == "<blank>", len(s), s)))
        self.blank, self.unknown = self.ids.get("<blank>"), self.ids.get("<unk>")


def test_a_blank_that_is_not_token_zero_is_trained_and_decoded(tmp_path, monkeypatch):
    row = dataclasses.replace(MODELS["deepspeech2"], tokenizer=BlankLast)
    monkeypatch.setitem(MODELS, "deepspeech2", row)
    task, network, batch = fitted(deepspeech2, tmp_path, 1)
    (utterance,) = batch["utterances"]
    assert task.tokens.blank == len(task.tokens) - 1
    assert 0 in task.tokens.encode(utterance.text)

    deepspeech2.judge(task, network, batch)
    for method in ("greedy", "beam"):
        (transcript,) = with_decoding(task, method=method).recognise(
            network, batch, with_times=True
        )
        assert transcript.text == utterance.text
        assert [word.word for word in transcript.words] == utterance.text.split()
        edges = [time for word in transcript.words for time in (word.start, word.end)]
        assert edges == sorted(edges)
        assert 0 <= edges[0] < edges[-1] <= utterance.seconds
