import itertools
import math
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt.decoding import ngram
from paddlespeech_ckpt.decoding.arpa import read_arpa
from paddlespeech_ckpt.decoding.ctc_search import beam_search, token_frames
from paddlespeech_ckpt.decoding.hotwords import Hotwords
from paddlespeech_ckpt.decoding.weight_search import tune
from paddlespeech_ckpt.decoding.word_scorer import Spelled, UnknownCost, WordScorer
from paddlespeech_ckpt.errors import InputError

SPELLINGS = ["", " ", "a", "b"]
SENTENCES = [["a", "ab"], ["b"], ["a", "ab", "a"], ["ab", "b", "b"]]


def model(order=2):
    return read_arpa(ngram.estimate(SENTENCES, order).splitlines(), "test")


def paths(seed, frames):
    """Random log probabilities, and every path through them, grouped by what it spells."""
    table = np.log(np.random.default_rng(seed).dirichlet(np.ones(4), frames))
    grouped = defaultdict(dict)
    for path in itertools.product(range(4), repeat=frames):
        tokens = tuple(token for token, _ in itertools.groupby(path) if token)
        grouped[tokens][path] = table[range(frames), path].sum()
    return table, grouped


def sentence_score(lm, words):
    total, history = 0, (ngram.START,)
    for word in (*words, ngram.END):
        score, history = lm.score(history, word)
        total += score
    return total


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("words", "lm"),
    [(None, None), ({"a", "ab", "b"}, None), (None, model()), ({"ab", "bb"}, model(3))],
)
def test_a_wide_beam_equals_exhaustive_search(seed, words, lm):
    table, grouped = paths(seed, 5)
    expected = {}
    for tokens, scores in grouped.items():
        text = "".join(SPELLINGS[token] for token in tokens).split()
        if words is None or set(text) <= words:
            language = 0.7 * sentence_score(lm, text) if lm else 0
            expected[tokens] = (
                np.logaddexp.reduce(list(scores.values())) + language + 0.3 * len(text)
            )
    found = beam_search(table, 1000, SPELLINGS, WordScorer(words, lm, 0.7, 0.3), margin=math.inf)
    assert {h.tokens: h.acoustic + h.words for h in found} == pytest.approx(expected)
    assert found[0].tokens == max(expected, key=expected.get)


def test_audio_that_ends_inside_a_listed_word_gives_the_words_before_it():
    table = np.log(np.eye(4)[[2, 3, 1, 2]] + 1e-12)
    assert beam_search(table, 1, SPELLINGS, WordScorer({"ab"}))[0].tokens == (2, 3)


@pytest.mark.parametrize("seed", range(3))
def test_token_times_follow_the_likeliest_path(seed):
    table, grouped = paths(seed, 5)
    for tokens, scores in grouped.items():
        runs = [
            (token, list(run))
            for token, run in itertools.groupby(range(5), max(scores, key=scores.get).__getitem__)
        ]
        assert token_frames(table, tokens) == [
            (run[0], run[-1] + 1) for token, run in runs if token
        ]


@given(st.lists(st.sampled_from(["a", "b", "ab", "other"]), max_size=3), st.integers(1, 4))
def test_an_estimated_model_sums_to_one_after_any_history(words, order):
    lm, history = model(order), (ngram.START,)
    for word in words:
        history = lm.score(history, word)[1]
    total = sum(
        math.exp(lm.score(history, word)[0]) for word in ("a", "b", "ab", "other", ngram.END)
    )
    assert total == pytest.approx(1, abs=1e-4)


def test_arpa_back_off_by_hand():
    text = "\\data\\\n\\1-grams:\n-1 x -0.5\n-2 y\n\\2-grams:\n-0.25 y x\n\\end\\"
    lm = read_arpa(text.splitlines(), "test")
    assert lm.score(("y",), "x")[0] == pytest.approx(-0.25 * math.log(10))
    assert lm.score(("x",), "y")[0] == pytest.approx(-2.5 * math.log(10))
    for broken, message in ((text[:-6], "not a whole ARPA"), (text.replace("-2 y", "y"), "test:4")):
        with pytest.raises(InputError, match=message):
            read_arpa(broken.splitlines(), "test")


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_beam_with_hotwords_and_unknown_words_equals_exhaustive_search(seed):
    table, grouped = paths(seed, 5)
    lm, phrases, expected = model(), [["bb"], ["a", "b"], ["a"], ["b", "b"]], {}
    for tokens, scores in grouped.items():
        text = "".join(SPELLINGS[token] for token in tokens).split()
        unknown = [word for word in text if word not in ("a", "b", "ab")]
        language = sentence_score(lm, text) - 1.5 * sum(max(len(word), 2.5) for word in unknown)
        language -= len(unknown) * lm.score((), ngram.UNKNOWN)[0]
        hot = [p for p in phrases for at in range(len(text)) if text[at : at + len(p)] == p]
        bonus = 0.4 * sum(len("".join(phrase)) for phrase in hot)
        expected[tokens] = np.logaddexp.reduce(list(scores.values())) + 0.7 * language + bonus
    hotwords = Hotwords(map(" ".join, phrases), 0.4)
    scorer = WordScorer(None, lm, 0.7, unknown=UnknownCost(1.5, 2.5), hotwords=hotwords)
    found = beam_search(table, 1000, SPELLINGS, scorer, margin=math.inf)
    assert {h.tokens: h.acoustic + h.words for h in found} == pytest.approx(expected)


def test_a_hotword_survives_the_narrowest_beam():
    table = np.log([[0.01, 0.01, 0.6, 0.38], [0.97, 0.01, 0.01, 0.01]] * 2)
    assert beam_search(table, 2, SPELLINGS, WordScorer())[0].tokens == (2, 2)
    scorer = WordScorer(hotwords=Hotwords(["bb"], 1))
    assert beam_search(table, 2, SPELLINGS, scorer)[0].tokens == (3, 3)


def test_a_chinese_hotword_is_found_among_other_characters():
    scorer = WordScorer(hotwords=Hotwords(["北京"], 1))
    scores = [scorer.final_score(scorer.extend(Spelled(), t)) for t in ("在北京了", "北方", "京")]
    assert scores == [2, 0, 0]


@pytest.mark.parametrize("space", ["\u00a0", "\u3000", "\u2028", "\x85", "\x1c"])
def test_only_ascii_white_space_separates_the_fields_of_an_arpa_file(space):
    lines = ["\\1-grams:", "-1\tx", f"-2\tx{space}000\t-0.5", f"-3 {space} -0.25", "\\end\\"]
    lm = read_arpa(lines, "test")
    assert lm.vocabulary == ["x"]
    assert lm.score((), "x")[0] == pytest.approx(-math.log(10))


def test_a_probability_of_zero_is_read_and_nan_is_refused():
    lm = read_arpa(["\\1-grams:", "-inf x", "\\end\\"], "test")
    assert lm.score((), "x")[0] == pytest.approx(-99 * math.log(10))
    with pytest.raises(InputError, match="test:2"):
        read_arpa(["\\1-grams:", "nan x", "\\end\\"], "test")


def test_tuning_follows_weights_that_depend_on_each_other_and_leaves_an_idle_one():
    tried = []

    def score(weights):
        tried.append(tuple(weights.values()))
        weight, bonus = weights["lm_weight"], weights["word_bonus"]
        return 4 * (weight - 1.5) ** 2 + (bonus - weight) ** 2, 0

    start = {"lm_weight": 0.5, "word_bonus": -2, "hotword_bonus": 0.7}
    trials = tune(start, score)
    assert trials[0].weights == start
    assert trials[-1].weights == {"lm_weight": 1.5, "word_bonus": 1.5, "hotword_bonus": 0.7}
    assert len(tried) == len(set(tried))
