"""The paired bootstrap, against jiwer's counts and SciPy's resampling."""

import jiwer
import numpy as np
import pytest
import scipy.stats

from paddlespeech_ckpt.text.significance import paired_bootstrap, word_errors


def recognised(references, rates, rng):
    """Each reference with words replaced, dropped and doubled at its rate."""

    def heard(word, rate):
        return rng.choice(["x", "", f"{word} {word}"]) if rng.random() < rate else word

    pairs = zip(references, rates, strict=True)
    return [" ".join(heard(word, rate) for word in text.split()) for text, rate in pairs]


def two_systems(seed, count, gain):
    """Hard utterances are hard for both, which only a paired test allows for."""
    rng = np.random.default_rng(seed)
    references = [" ".join(rng.choice(list("abcdef"), rng.integers(1, 20))) for _ in range(count)]
    rates = rng.random(count) ** 3
    return references, recognised(references, rates, rng), recognised(references, rates * gain, rng)


def stored(references, hypotheses):
    return word_errors(zip(range(len(references)), references, hypotheses, strict=True))


@pytest.mark.parametrize(("gain", "is_significant"), [(1, False), (0.7, True), (1.4, True)])
def test_the_interval_is_scipys(gain, is_significant):
    references, first, second = two_systems(0, 200, gain)

    def errors(hypotheses):
        outputs = map(jiwer.process_words, references, hypotheses)
        return [out.substitutions + out.deletions + out.insertions for out in outputs]

    expected = scipy.stats.bootstrap(
        (errors(first), errors(second), [len(text.split()) for text in references]),
        lambda one, other, words, axis: (other.sum(axis) - one.sum(axis)) / words.sum(axis),
        paired=True,
        method="percentile",
        random_state=1,
    )
    found = paired_bootstrap(stored(references, first), stored(references, second))
    assert found.wer == pytest.approx(jiwer.wer(references, second) - jiwer.wer(references, first))
    tolerance = 0.15 * expected.standard_error
    assert found.interval == pytest.approx(expected.confidence_interval, abs=tolerance)
    assert found.is_significant == is_significant


def test_a_few_utterances_prove_nothing():
    def difference(count):
        return paired_bootstrap(*(stored(["a"] * count, [text] * count) for text in "xa"))

    assert [difference(count).is_significant for count in (1, 5, 6)] == [False, False, True]


def test_utterances_are_paired_by_their_content_alone():
    rows = [(1, "a b", "a"), (2, "a b", "a b"), (3, "c", "x y")]
    assert paired_bootstrap(word_errors(rows), word_errors(rows[::-1])).interval == (0, 0)
    for last in ([], [(4, "c", "x y")], [(3, "C", "x y")]):
        assert paired_bootstrap(word_errors(rows), word_errors(rows[:2] + last)) is None
