import itertools
import math
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt.errors import InputError
from paddlespeech_ckpt.text import ngram
from paddlespeech_ckpt.text.ctc_search import beam_search, token_frames
from paddlespeech_ckpt.text.word_scorer import WordScorer

SPELLINGS = ["", " ", "a", "b"]
SENTENCES = [["a", "ab"], ["b"], ["a", "ab", "a"], ["ab", "b", "b"]]


def model(order=2):
    return ngram.NGram(ngram.estimate(SENTENCES, order).splitlines(), "test")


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
    lm = ngram.NGram(text.splitlines(), "test")
    assert lm.score(("y",), "x")[0] == pytest.approx(-0.25 * math.log(10))
    assert lm.score(("x",), "y")[0] == pytest.approx(-2.5 * math.log(10))
    for broken, message in ((text[:-6], "not a whole ARPA"), (text.replace("-2 y", "y"), "test:4")):
        with pytest.raises(InputError, match=message):
            ngram.NGram(broken.splitlines(), "test")
