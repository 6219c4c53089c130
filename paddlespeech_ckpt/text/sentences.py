"""Splits a text as people type it into the pieces that a voice says in one breath."""

import itertools
import re
import unicodedata
from collections.abc import Iterator

import sentencex

from .languages import base_language
from .word_breaks import needs_space

_BLANK_LINE = re.compile(r"\n\s*\n")
_MARKER = re.compile(r"(?:(?P<heading>#+)|[-*+\u2022\u25e6\u00b7]|(?P<number>\d\d?)[.)])\s+")
_RULE = re.compile(r"[-=*_\s]+")  # a line under a heading, or between sections
_SHORTEST_WRAPPED_LINE = 40  # in columns

_ELLIPSIS = re.compile(r" ?(?:\.(?: ?\.){2,}|\u2026+)")
_SILENT_ELLIPSIS = re.compile(r"^\u2026|\u2026(?=[,;:!?])")
_QUOTES = '"()\u00ab\u00bb\u201c\u201d\u201e\u2018\u300c\u300d\u300e\u300f'
# The library finds no end inside quotes or round brackets, and none at an ellipsis or Tibetan's
# shad. So it reads a copy without the first two, and with a Chinese full stop for the others.
_FOR_THE_LIBRARY = str.maketrans(_QUOTES + "\u2026\u0f0d\u0f0e", " " * len(_QUOTES) + "\u3002" * 3)
_APOSTROPHE_AS_QUOTE = re.compile(r"(?<!\w)['\u2019]|['\u2019](?!\w)")
_CLOSERS = re.compile(r"(?: ?\u00bb(?!\w)|[\"')\u00ab\u2019\u201d\u300d\u300f]|\u201c(?!\w))*")

# A comma, semicolon or colon of any script. One between digits is part of a number or a time.
_PAUSE = re.compile(r"(?<!\d)[,;:]|[,;:](?!\d)|[\u060c\u061b\u1363\u1364\u3001]")


def sentences(text: str, language: str | None) -> Iterator[str]:
    """Yield the sentences of `text`, each on one line.

    A heading, a paragraph and an item of a list end one too. So does an ellipsis, which becomes a
    full stop. The abbreviations are those of `language`, or of English if that is None.
    """
    code = base_language(language or "en")
    for block in _blocks(text):
        block = _SILENT_ELLIPSIS.sub("", _ELLIPSIS.sub("\u2026", block))
        for start, end in itertools.pairwise([0, *_sentence_ends(block, code), len(block)]):
            sentence = block[start:end].strip()
            if sentence.strip(_QUOTES + "\u2026"):
                yield sentence.replace("\u2026", ".")


def short_pieces(sentence: str, longest: int) -> Iterator[str]:
    """Cut a sentence of over `longest` characters at a comma or the like, or else at a space."""
    start = 0
    while len(sentence) - start > longest:
        rest = sentence[start : start + longest + 1]
        pauses = [match.end() for match in _PAUSE.finditer(rest) if match.end() <= longest]
        cut = max(pauses, default=0) or rest.rfind(" ", 0, longest) + 1 or longest
        yield rest[:cut].strip()
        start += cut
    yield sentence[start:].strip()


def _blocks(text: str) -> Iterator[str]:
    """Yield the headings, paragraphs and items. An item keeps its number, but not its bullet."""
    text = "\n".join(text.strip().splitlines())
    if "\n" not in text:
        yield text
        return
    for paragraph in _BLANK_LINE.split(text):
        lines = [line.strip() for line in paragraph.split("\n")]
        # A line that was wrapped is about as long as the longest.
        wrapped = max(_SHORTEST_WRAPPED_LINE, 2 * max(map(_columns, lines)) // 3)
        block: list[str] = []
        for line, following in zip(lines, [*lines[1:], ""], strict=True):
            marker = _MARKER.match(line)
            if marker:
                block.append(f"{marker['number']}: " if marker["number"] else "")
            elif block and needs_space(block[-1][-1], line[0]):
                block.append(" ")
            block.append(line[marker.end() :] if marker else line)
            is_last = not following or _MARKER.match(following) or _RULE.fullmatch(following)
            if is_last or _columns(line) < wrapped or (marker and marker["heading"]):
                if not _RULE.fullmatch(line):
                    yield "".join(block)
                block = []


def _columns(line: str) -> int:
    return len(line) + sum(unicodedata.east_asian_width(letter) == "W" for letter in line)


def _sentence_ends(block: str, code: str) -> Iterator[int]:
    copy = _APOSTROPHE_AS_QUOTE.sub(" ", block).translate(_FOR_THE_LIBRARY)
    position = 0
    for sentence in filter(None, map(str.strip, sentencex.segment(code, copy))):
        position = copy.index(sentence, position) + len(sentence)
        closers = _CLOSERS.match(block, position)
        end = closers.end() if closers else position
        mark = block[position - 1]
        following = block[end : end + 1]
        # Without a space, the mark may be part of an address, or of a phone's symbol.
        if following.isspace() or not mark.isascii() or _columns(following) > 1:
            yield end
