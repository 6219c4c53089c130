"""Timed words as SRT or WebVTT subtitles that are easy to read."""

import dataclasses
import html
import itertools
import math
import re
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from .transcript import Word
from .word_breaks import joined_words

FORMATS = ("srt", "vtt")

# The usual limits of subtitles. A Chinese character is two columns wide.
_LINE_COLUMNS = 42
_LONGEST_SECONDS = 7.0
_SHORTEST_SECONDS = 1.0

_PAUSE_SECONDS = 0.8  # A longer pause always ends a cue.
_LINGER_SECONDS = 0.15  # after the last word, whose end may be timed a little early
_SENTENCE_ENDS = tuple(".!?\u3002\uff01\uff1f")
_CLAUSE_ENDS = (*_SENTENCE_ENDS, *",;:\u3001\uff0c\uff1b\uff1a")

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# SRT has no escapes, and players obey <i>, {\an8} and \N in it. These signs only look alike.
_PLAIN_IN_SRT = str.maketrans("<>{}\\", "\u2039\u203a()\u2216")


class Subtitles:
    """Writes one subtitle file, part by part: `header`, then the results of `cues`.

    Args:
        kind: one of `FORMATS`.
    """

    def __init__(self, kind: str) -> None:
        self._is_vtt = kind == "vtt"
        self.header = "WEBVTT\n\n" if self._is_vtt else ""
        self._count = 0
        self._end = 0.0

    def cues(self, words: Sequence[Word]) -> str:
        """Return the cues for `words`, which follow those of earlier calls."""
        words = list(_plain_words(words))
        groups = [group for phrase in _phrases(words) for group in _fitting_groups(phrase)]
        next_starts = [*(group[0].start for group in groups[1:]), math.inf]
        return "".join(map(self._cue, groups, next_starts))

    def _cue(self, words: Sequence[Word], next_start: float) -> str:
        text = "\n".join(_lines(words))
        start = max(words[0].start, self._end)
        wanted = max(start + _SHORTEST_SECONDS, words[-1].end + _LINGER_SECONDS)
        self._end = max(start + 0.001, min(wanted, next_start, start + _LONGEST_SECONDS))
        self._count += 1
        times = f"{self._time(start)} --> {self._time(self._end)}"
        if self._is_vtt:
            return f"{times}\n{html.escape(text, quote=False)}\n\n"
        return f"{self._count}\n{times}\n{text.translate(_PLAIN_IN_SRT)}\n\n"

    def _time(self, seconds: float) -> str:
        whole, milliseconds = divmod(round(seconds * 1000), 1000)
        clock = f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}"
        return f"{clock}{'.' if self._is_vtt else ','}{milliseconds:03}"


def _plain_words(words: Sequence[Word]) -> Iterator[Word]:
    """Without line breaks, which could begin a cue, and without a terminal's escape codes."""
    for word in words:
        text = _CONTROL.sub("", " ".join(word.word.split())).strip()
        if text:
            yield dataclasses.replace(word, word=text)


def _phrases(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    """Split at long pauses, and after each sentence that is long enough to be read."""
    first = 0
    for at, (word, following) in enumerate(itertools.pairwise(words), 1):
        is_readable = following.start - words[first].start >= _SHORTEST_SECONDS
        is_sentence = is_readable and word.word.endswith(_SENTENCE_ENDS)
        if is_sentence or following.start - word.end >= _PAUSE_SECONDS:
            yield words[first:at]
            first = at
    if words:
        yield words[first:]


def _fitting_groups(words: Sequence[Word]) -> list[Sequence[Word]]:
    """Split a phrase until each part fits a cue. Cuts near the middle leave no word alone."""
    is_brief = words[-1].end - words[0].start <= _LONGEST_SECONDS
    if len(words) == 1 or (is_brief and max(map(cell_len, _lines(words))) <= _LINE_COLUMNS):
        return [words]

    def merit(at: int) -> tuple[bool, bool, float, float]:
        pause = round(words[at].start - words[at - 1].end, 1)
        stays_with_text = words[at].word not in _CLAUSE_ENDS  # Chinese punctuation is a word.
        is_clause = words[at - 1].word.endswith(_CLAUSE_ENDS)
        return stays_with_text, is_clause, pause, -abs(at - len(words) / 2)

    margin = max(1, len(words) // 3)
    cut = max(range(margin, len(words) - margin + 1), key=merit)
    return _fitting_groups(words[:cut]) + _fitting_groups(words[cut:])


def _lines(words: Sequence[Word]) -> list[str]:
    """Return one line if that is enough, and else two: parted at a clause, or in the middle."""
    if len(words) == 1 or cell_len(_joined(words)) <= _LINE_COLUMNS:
        return [_joined(words)]
    cuts = [at for at in range(1, len(words)) if words[at].word not in _CLAUSE_ENDS] or [1]
    pairs = ([_joined(words[:at]), _joined(words[at:])] for at in cuts)

    def fault(lines: list[str]) -> tuple[bool, int]:
        narrow, wide = sorted(map(cell_len, lines))
        is_fair = wide <= min(_LINE_COLUMNS, 3 * narrow)
        return not (is_fair and lines[0].endswith(_CLAUSE_ENDS)), wide

    return min(pairs, key=fault)


def _joined(words: Sequence[Word]) -> str:
    return joined_words([word.word for word in words])
