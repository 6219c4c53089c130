"""A recording's text as words, each as its user wrote it, and with the break that follows it."""

import enum
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

import sentencex

from ..text.languages import base_language
from ..text.word_breaks import needs_space, word_spans


class Break(enum.IntEnum):
    WORD = 0
    CLAUSE = 1
    SENTENCE = 2


# What may or may not be read aloud: a remark in brackets, and a line's time or speaker.
_ASIDE = re.compile(
    r"\[[^\[\]]{1,200}\]|\([^()]{1,200}\)|<[^<>\s]{1,40}>|\{[^{}]{1,40}\}"
    r"|\uff08[^\uff08\uff09]{1,200}\uff09|\u3010[^\u3010\u3011]{1,200}\u3011"
    r"|^\d\d?(?::\d\d){1,2}(?:[.,]\d+)?(?!\S)"
    r"|(?:^|(?<=^\[\d\d:\d\d\] )|(?<=^\[\d\d:\d\d:\d\d\] ))"
    r"(?:[\w.'-]{1,20} ){0,2}[\w.'-]{1,20}(?::(?!\S)|\uff1a)",
    re.MULTILINE,
)
_PARAGRAPH_END = re.compile(r"\n\s*\n")
_OPENING = ("Ps", "Pi")  # Unicode's categories of brackets and quotes
_QUOTES = "\"'"
_LINES_FOR_EACH_SENTENCE = 10  # With more, a text counts as one without punctuation.


@dataclass(slots=True)
class ScriptWord:
    text: str  # with its punctuation, and the space before it if there is one
    ending: Break = Break.WORD
    aside: int = 0  # The words of one aside share a number above 0.


def script_of(text: str, language: str | None) -> list[ScriptWord]:
    """Split `text` into words. Joined again, they are `text` on one line."""
    code = base_language(language or "en")
    paragraphs = [_tidy(paragraph) for paragraph in _PARAGRAPH_END.split(text)]
    by_paragraph = [sentencex.segment(code, paragraph) for paragraph in paragraphs]
    # A text with punctuation may be wrapped anywhere. In one without, a line is a sentence.
    line_ends = sum(paragraph.count("\n") for paragraph in paragraphs)
    sentence_ends = sum(_ends_a_clause(s.strip()) for sentences in by_paragraph for s in sentences)
    lines_are_sentences = line_ends > _LINES_FOR_EACH_SENTENCE * sentence_ends
    words: list[ScriptWord] = []
    for paragraph, sentences in zip(paragraphs, by_paragraph, strict=True):
        if lines_are_sentences:
            sentences = [line for sentence in sentences for line in sentence.split("\n")]
        words += _words_of(paragraph, sentences, first_aside=len(words) + 1)
    return words


def _ends_a_clause(word: str) -> bool:
    last = word.rstrip(_QUOTES)[-1:]
    return bool(last) and unicodedata.category(last).startswith("P")


def _tidy(paragraph: str) -> str:
    lines = (" ".join(line.replace("\ufeff", "").split()) for line in paragraph.splitlines())
    return "\n".join(line for line in lines if line)


def _words_of(paragraph: str, sentences: list[str], first_aside: int) -> list[ScriptWord]:
    aside_at: dict[int, int] = {}
    for number, match in enumerate(_ASIDE.finditer(paragraph), first_aside):
        aside_at |= dict.fromkeys(range(*match.span()), number)
    words: list[ScriptWord] = []
    opening = ""  # punctuation that waits for its word
    position = 0
    for sentence in map(str.strip, sentences):
        offset = paragraph.find(sentence, position)
        for start, end in _spans(sentence, offset, aside_at):
            part = paragraph[start:end]
            text = _space_before(paragraph, start) + part
            if any(unicodedata.category(letter)[0] in "LN" for letter in part):
                words.append(ScriptWord(opening + text, aside=aside_at.get(start, 0)))
                opening = ""
            elif opening or not words or _opens(text, begins_sentence=start == offset):
                opening += text
            else:
                _append(words, text, aside_at.get(start, 0))
        position = offset + len(sentence)
        if words:
            words[-1].ending = Break.SENTENCE
    if words:
        words[-1].text += opening
    for word in words:
        if not word.ending and _ends_a_clause(word.text):
            word.ending = Break.CLAUSE
    return words


def _spans(sentence: str, offset: int, aside_at: dict[int, int]) -> Iterator[tuple[int, int]]:
    """Yield the places of a sentence's words in its paragraph. An aside's edge parts a word."""
    for first, stop in word_spans(sentence):
        start = offset + first
        for at in range(start + 1, offset + stop if aside_at else 0):
            if aside_at.get(at) != aside_at.get(at - 1):
                yield start, at
                start = at
        yield start, offset + stop


def _space_before(paragraph: str, start: int) -> str:
    if not start:
        return " "
    if paragraph[start - 1] == "\n":
        return " " * needs_space(paragraph[start - 2], paragraph[start])
    return " " * (paragraph[start - 1] == " ")


def _opens(punctuation: str, begins_sentence: bool) -> bool:
    is_bracket = unicodedata.category(punctuation.strip()[0]) in _OPENING
    return is_bracket or (begins_sentence and punctuation.startswith(" "))


def _append(words: list[ScriptWord], punctuation: str, aside: int) -> None:
    """Give `punctuation` to the last word. What follows an aside has to outlast that."""
    if words[-1].aside and not aside:
        words.append(ScriptWord(punctuation))
    else:
        words[-1].text += punctuation
