"""A transducer's searches, on made-up networks whose best text is found by trying all."""

import functools
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pytest

from paddlespeech_ckpt.decoding import transducer_search
from paddlespeech_ckpt.decoding.hotwords import Hotwords
from paddlespeech_ckpt.decoding.transducer_search import beam_search, greedy
from paddlespeech_ckpt.decoding.word_scorer import WordScorer

SPELLINGS = [" a", "", " b"]
LONGEST = 4


@dataclass
class MadeUp:
    """A frame is its number, and the predictor's state is the tokens so far, as digits."""

    seed: int
    durations: int
    blank: int = 1

    def predict(self, tokens, states):
        read = np.zeros((len(tokens), 1)) if states is None else 10 * states + tokens[:, None] + 1
        return read.copy(), read.copy()

    def join(self, audio, text):
        return np.array(
            [self.logits(int(a[0]), int(t[0])) for a, t in zip(audio, text, strict=True)]
        )

    def logits(self, frame, read):
        logits = np.random.default_rng([self.seed, frame, read]).normal(size=3 + self.durations)
        logits[self.blank] += 60 * (read >= 10 ** (LONGEST - 1))
        return logits


def audio_of(lengths):
    """Each utterance has frames of its own."""
    frames = np.arange(max(lengths)) + 100 * np.arange(len(lengths))[:, None]
    return frames[:, :, None].astype(float), np.array(lengths)


def probabilities_of_all_texts(steps, first, length):
    def shares(scores):
        return np.exp(scores - np.logaddexp.reduce(scores))

    @functools.cache
    def endings(frame, tokens):
        if frame >= length or len(tokens) == LONGEST:
            return {tokens: 1.0}
        logits = steps.logits(first + frame, int("0" + "".join(str(t + 1) for t in tokens)))
        found = defaultdict(float)
        for token, share in enumerate(shares(logits[:3])):
            for move, of_move in enumerate(shares(logits[3:]) if steps.durations else [1]):
                is_blank = token == steps.blank
                after = (
                    (frame + max(1, move), tokens) if is_blank else (frame + move, (*tokens, token))
                )
                for text, rest in endings(*after).items():
                    found[text] += share * of_move * rest
        return found

    return endings(0, ())


def tokens_of(found):
    return [tuple(emission.token for emission in emissions) for emissions in found]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("durations", [0, 3])
def test_a_wide_beam_finds_the_likeliest_of_all_texts(seed, durations):
    steps = MadeUp(seed, durations)
    lengths = [3, 1, 4]
    found = beam_search(steps, *audio_of(lengths), 300, SPELLINGS, WordScorer())
    for number, tokens in enumerate(tokens_of(found)):
        texts = probabilities_of_all_texts(steps, 100 * number, lengths[number])
        assert sum(texts.values()) == pytest.approx(1)
        assert tokens == max(texts, key=texts.get)


@pytest.mark.parametrize("durations", [0, 3])
def test_hotwords_and_word_lists_change_the_best_text(durations):
    steps = MadeUp(0, durations)
    texts = probabilities_of_all_texts(steps, 0, 4)

    def best(scorer):
        return tokens_of(beam_search(steps, *audio_of([4]), 300, SPELLINGS, scorer))[0]

    for token, word in ((0, "a"), (2, "b")):
        favoured = max(texts, key=lambda text: np.log(texts[text]) + 1.5 * text.count(token))
        assert best(WordScorer(hotwords=Hotwords([word], 1.5))) == favoured
        assert token in favoured
        assert best(WordScorer([word])) == max((t for t in texts if {*t} <= {token}), key=texts.get)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("durations", [0, 3])
def test_greedy_takes_the_best_choice_at_each_step_whatever_the_batch(seed, durations):
    steps = MadeUp(seed, durations)
    lengths = [7, 2, 5]
    for number, emissions in enumerate(greedy(steps, *audio_of(lengths))):
        frame, read, expected = 0, 0, []
        while frame < lengths[number]:
            logits = steps.logits(100 * number + frame, read)
            token = logits[:3].argmax()
            move = logits[3:].argmax() if durations else 0
            if token != steps.blank:
                expected.append((token, frame, max(1, move)))
                read = 10 * read + token + 1
            frame += max(1, move) if token == steps.blank else move
        assert [emission[:3] for emission in emissions] == expected


def test_a_network_that_never_moves_on_is_made_to(monkeypatch):
    monkeypatch.setattr(transducer_search, "_MOST_LABELS_IN_A_FRAME", 3)
    monkeypatch.setattr(MadeUp, "logits", lambda self, frame, read: np.array([30.0, 0, 0]))
    inputs = MadeUp(0, 0), *audio_of([2])
    assert tokens_of(greedy(*inputs)) == [(0,) * 6]
    assert len(beam_search(*inputs, 2, SPELLINGS, WordScorer())[0]) <= 6
