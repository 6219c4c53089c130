"""A recording's pauses, and its heard words on a clock that stands still during those."""

import itertools
from dataclasses import dataclass

import numpy as np

from ..audio import activity
from ..audio.activity import FRAME_SECONDS
from ..text.transcript import Word
from .heard import Heard
from .letters import spelling

_CLEAR_SPEECH = 0.5  # A breath stays below this probability, and so belongs to its pause.
# So much speech between two words is something that the model has not written down.
_UNWRITTEN_SECONDS = 0.8
_LONGEST_WORD_SECONDS = 2.0
_LONGEST_LETTER_SECONDS = 0.2
_PHRASE_LETTERS = 24  # Such a word, or one of three digits, may have pauses in it.
_MARGIN_SECONDS = 0.3  # of a pause, which stay with the speech on either side


class Pauses:
    """The pauses of a recording. Its start and its end count as pauses, however short.

    Word times are too rough to say where a pause is. They do say how much speech lies between a
    word and a pause, and `clock` measures that.
    """

    def __init__(self, heard: Heard, end: float) -> None:
        frames = round((end - heard.start) / FRAME_SECONDS)
        speech = np.pad(heard.probabilities, (0, max(0, frames - len(heard.levels))))
        for word in heard.words:  # The detector may have missed a faint word.
            first, stop = (round((at - heard.start) / FRAME_SECONDS) for at in _times(word))
            if speech[first:stop].max(initial=0) < _CLEAR_SPEECH:
                speech[first:stop] = 1
        found = activity.pauses(speech, _CLEAR_SPEECH)
        found = [(heard.start + first, heard.start + last) for first, last in found]
        if not found or found[0][0] > heard.start:
            found.insert(0, (heard.start, heard.start))
        if found[-1][1] < end - FRAME_SECONDS:
            found.append((end, end))
        self.starts, self.ends = np.array(found).clip(max=end).T
        self.lengths = self.ends - self.starts
        self.on_clock = np.concatenate([[0], (self.starts[1:] - self.ends[:-1]).cumsum()])

    def span(self, before: int, after: int) -> tuple[float, float]:
        """Return the start and the end of the speech between two pauses, with its margins."""
        start = self.ends[before] - self._margin(before)
        end = self.starts[after] + self._margin(after)
        return float(start), float(end)

    def _margin(self, pause: int) -> float:
        is_shared = 0 < pause < len(self.lengths) - 1
        return min(_MARGIN_SECONDS, self.lengths[pause] / (2 if is_shared else 1))

    def clock(self, seconds: np.ndarray | list[float]) -> np.ndarray:
        """Return the seconds of speech before each of these times."""
        times = np.stack([self.starts, self.ends], axis=1).ravel()
        return np.interp(seconds, times, self.on_clock.repeat(2))

    def time(self, clock: float, after_pause: bool) -> float:
        """The inverse of `clock`. In a pause, this is its start, or its end if `after_pause`."""
        before = int(np.searchsorted(self.on_clock, clock, "right" if after_pause else "left")) - 1
        before = max(before, 0)
        return float(self.ends[before] + clock - self.on_clock[before])


@dataclass(slots=True)
class SpokenWord:
    text: str  # empty for speech that the model has not written down
    start: float  # on the clock of `Pauses`
    end: float
    confidence: float = 0.0


def spoken_words(heard: Heard, pauses: Pauses) -> list[SpokenWord]:
    """Return the heard words, and a word without text for each stretch of speech between them."""
    on_clock = pauses.clock([at for word in heard.words for at in _times(word)])
    times = np.maximum.accumulate(on_clock).reshape(-1, 2).tolist()
    words: list[SpokenWord] = []
    for word, (start, end) in zip(heard.words, times, strict=True):
        # Whisper stretches a word over the speech that it skips, on whichever side that is.
        if end - start > _LONGEST_WORD_SECONDS + _LONGEST_LETTER_SECONDS * len(word.word):
            start = end = (start + end) / 2
        words += _unwritten(words, start, pauses)
        words.append(SpokenWord(word.word, start, end, word.confidence))
    words += _unwritten(words, pauses.on_clock[-1], pauses)
    _forget_squeezed_words(words)
    return words


def _forget_squeezed_words(words: list[SpokenWord]) -> None:
    """A word's times never span a pause. So a long one may also be the unwritten speech beside it.

    Whisper makes such words of a row of numbers, as in 395-616-6331.
    """
    unwritten = [number for number, word in enumerate(words) if not word.text]
    for number in unwritten:
        for word in words[max(0, number - 1) : number + 2]:
            if len(spelling(word.text, None)) >= _PHRASE_LETTERS:
                word.text = ""


def _unwritten(words: list[SpokenWord], until: float, pauses: Pauses) -> list[SpokenWord]:
    """Return the speech between the last of `words` and `until`, if it is much, pause by pause."""
    since = words[-1].end if words else 0.0
    if until - since < _UNWRITTEN_SECONDS:
        return []
    first, stop = np.searchsorted(pauses.on_clock, [since + FRAME_SECONDS, until - FRAME_SECONDS])
    edges = [since, *pauses.on_clock[first:stop].tolist(), until]
    return [SpokenWord("", start, end) for start, end in itertools.pairwise(edges)]


def _times(word: Word) -> tuple[float, float]:
    return word.start, word.end
