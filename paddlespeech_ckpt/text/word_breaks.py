"""The words that get times, and between which a subtitle may break."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence

import budoux

from . import scoring

_KANA = re.compile("[\u3041-\u30fa\uff66-\uff9f]")
_WIDE_PUNCTUATION = re.compile("[\u3001-\u303f\u30fb\u30fc\uff01-\uff65]")
# With the closing quotes and brackets that follow it.
_CLAUSE = re.compile(
    r"\S+?(?:[\u3001\u3002\uff01\uff1f]+[\u300d\u300f\uff09]*|(?!\S))",
)


def word_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield where each word starts and ends in `text`.

    A Chinese character is a word. In Japanese it is a phrase: a word with its particles.
    """
    if not _KANA.search(text):
        yield from (match.span() for match in scoring.WORD.finditer(text))
        return
    for clause in _CLAUSE.finditer(text):
        start = clause.start()
        for phrase in _japanese_parser().parse(clause[0]):
            yield start, start + len(phrase)
            start += len(phrase)


def needs_space(before: str, after: str) -> bool:
    """Whether a space belongs between two words. Chinese and Japanese have none."""
    return not any(map(_is_unspaced, (before[-1], after[0])))


def joined_words(words: Sequence[str]) -> str:
    """Return the text of `words`, with a space wherever one belongs."""
    pairs = itertools.pairwise(words)
    return "".join([*words[:1], *(" " * needs_space(a, b) + b for a, b in pairs)])


def _is_unspaced(letter: str) -> bool:
    is_japanese = _KANA.match(letter) or _WIDE_PUNCTUATION.match(letter)
    return bool(is_japanese) or scoring.stands_alone(letter)


@functools.cache
def _japanese_parser() -> budoux.Parser:
    return budoux.load_default_japanese_parser()
