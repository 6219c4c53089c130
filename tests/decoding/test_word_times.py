"""Words are fitted to the speech that the detector has found."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt.audio.activity import FRAME_SECONDS
from paddlespeech_ckpt.decoding.word_times import fit_to_speech
from paddlespeech_ckpt.text.transcript import Transcript, Word

SECONDS = np.arange(0, 10, FRAME_SECONDS)
SPEECH = ((SECONDS > 1) & (SECONDS < 3) | (SECONDS > 8) & (SECONDS < 9)).astype(float)


def fitted(times):
    words = fit_to_speech(Transcript("", [Word("a", *pair) for pair in times]), SPEECH).words
    return [time for word in words for time in (word.start, word.end)]


@pytest.mark.parametrize(
    "times",
    [
        [(0, 2), (2, 8.1), (8.1, 10)],  # Whisper gives a pause to the word before it,
        [(0, 2), (2, 2.9), (2.9, 10)],  # or to the word after it.
        [(1.2, 2), (2, 2.8), (8.2, 8.7)],  # CTC
    ],
)
def test_words_meet_their_pauses(times):
    assert fitted(times) == pytest.approx([1, 2, 2, 3, 8, 9], abs=0.05)


def test_a_word_that_the_detector_missed_keeps_its_time():
    assert fitted([(1, 3), (5, 5.5), (8, 9)])[2:4] == [5, 5.5]


@given(st.lists(st.tuples(st.floats(0, 10), st.floats(0, 10))))
def test_words_stay_in_order(pairs):
    times = fitted(np.sort(np.ravel(pairs)).reshape(-1, 2))
    assert times == sorted(times)
