"""Merges a recording's text and its heard words into one row, and marks where they disagree."""

import enum
import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np

from .alignment import GAP, NEVER, Alignment, Side, align
from .letters import UNKNOWN, WILDCARD, Letters, has_number, spelling, spelling_like
from .script import Break, ScriptWord
from .speech import Pauses, SpokenWord

# A passage is skipped if that costs less than its letters do, each at `GAP`. So inside a sentence,
# an extra word is noticed if it has eight letters. Between sentences, any with its own pauses is.
_TEXT_EDGES = {Break.SENTENCE: GAP - 1, Break.CLAUSE: 3 * GAP, Break.WORD: 3 * GAP}
_EDGE_WITHOUT_PAUSE = 2 * GAP
_NUMBER_GAP = GAP // 4  # A number can be read in several ways.
_AT_PAUSE_SECONDS = 0.1
_LETTERS_A_SECOND = 12


class Reason(enum.Enum):
    """Why something is left out."""

    NO_TEXT = "speech without text"
    NOT_SPOKEN = "text that is not spoken"
    DIFFERENT = "text and speech differ"
    UNSURE = "the model is unsure"
    NO_PAUSE = "no pause to cut at"
    TOO_SHORT = "too short"
    UNREADABLE = "unreadable audio"


@dataclass(slots=True)
class Token:
    """A word of the text, or a heard word that the text lacks."""

    text: str  # as in a `ScriptWord`
    ending: Break = Break.WORD
    start: float | None = None  # on the clock of `Pauses`. None if nothing was heard of it.
    end: float | None = None
    letters: int = 0  # its own, and the extra ones that were heard with it
    matches: int = 0
    fault: Reason | None = None


def match(
    script: list[ScriptWord], spoken: list[SpokenWord], pauses: Pauses, language: str | None
) -> list[Token]:
    """Return the tokens in their order. An aside that was not read aloud has none."""
    all_written = "".join(spelling(word.text.strip(), language) for word in script)
    all_heard = "".join(spelling(word.text, language) for word in spoken)
    written = Letters.of([_script_spelling(word, language, all_heard) for word in script])
    heard = Letters.of([_spoken_spelling(word, language, all_written) for word in spoken])
    alignment = align(_text_side(script, written), _heard_side(spoken, heard, pauses))
    tokens = _script_tokens(script, written, spoken, heard, alignment)
    placed = [(2 * int(at) + 1, token) for at, token in zip(written.starts, tokens, strict=False)]
    placed = _without_silent_asides(placed, script)
    for number in np.flatnonzero(heard.count(alignment.is_unscripted)):
        word = spoken[number]
        token = Token("", Break.WORD, word.start, word.end, fault=Reason.NO_TEXT)
        placed.append((2 * int(alignment.places[heard.starts[number]]), token))
    tokens = [token for _, token in sorted(placed, key=lambda pair: pair[0])]
    _mark_differences(tokens)
    _repeat_breaks(tokens)
    return tokens


def _script_spelling(word: ScriptWord, language: str | None, all_heard: str) -> str:
    letters = spelling_like(word.text.strip(), language, all_heard)
    return letters.replace(WILDCARD, "") if word.aside else letters


def _spoken_spelling(word: SpokenWord, language: str | None, all_written: str) -> str:
    if word.text:
        return spelling_like(word.text, language, all_written)
    return UNKNOWN * (1 + int((word.end - word.start) * _LETTERS_A_SECOND))


def _text_side(script: list[ScriptWord], letters: Letters) -> Side:
    gaps = [0 if word.aside else _gap_of(word.text) for word in script]
    edges = [_TEXT_EDGES[Break.SENTENCE], *(_TEXT_EDGES[word.ending] for word in script)]
    return _side(letters, gaps, edges)


def _heard_side(spoken: list[SpokenWord], letters: Letters, pauses: Pauses) -> Side:
    after = np.array([0.0, *(word.end for word in spoken)]) - _AT_PAUSE_SECONDS
    before = np.array([*(word.start for word in spoken), np.inf]) + _AT_PAUSE_SECONDS
    has_pause = np.searchsorted(pauses.on_clock, after) < np.searchsorted(pauses.on_clock, before)
    edges = np.where(has_pause, 0, _EDGE_WITHOUT_PAUSE)
    return _side(letters, [_gap_of(word.text) for word in spoken], edges.tolist())


def _gap_of(word: str) -> int:
    return _NUMBER_GAP if has_number(word) else GAP


def _side(letters: Letters, word_gaps: list[int], word_edges: list[int]) -> Side:
    gaps = np.where(letters.codes == ord(WILDCARD), 0, letters.spread(word_gaps)).astype(np.int32)
    edges = np.full(len(letters.codes) + 1, NEVER, np.int32)
    np.minimum.at(edges, letters.starts, word_edges)
    return Side(letters.codes, gaps, edges)


def _script_tokens(
    script: list[ScriptWord],
    written: Letters,
    spoken: list[SpokenWord],
    heard: Letters,
    alignment: Alignment,
) -> list[Token]:
    partners = alignment.partners
    partner_codes = np.append(heard.codes, 0)[partners]
    is_wild = (written.codes == ord(WILDCARD)) | (partner_codes == ord(WILDCARD))
    is_match = (written.codes == partner_codes) & ~is_wild
    is_number = written.spread([has_number(word.text) for word in script]).astype(bool)
    counts = is_match | ~(is_wild | (is_number & (partners < 0)))
    letters = written.count(counts) + _extra_letters(written, spoken, heard, alignment)
    matches = written.count(is_match)
    unspoken = written.count(alignment.is_unspoken)
    starts, ends = _letter_times(spoken, heard)
    tokens = []
    for number, word in enumerate(script):
        token = Token(word.text, word.ending)
        token.letters = int(letters[number])
        token.matches = int(matches[number])
        own = partners[written.starts[number] : written.starts[number + 1]]
        own = own[own >= 0]
        # A number is cheap to pass over, but one without any speech is a page's or a verse's.
        if unspoken[number] or (has_number(word.text) and not len(own)):
            token.fault = Reason.NOT_SPOKEN
        elif len(own):
            token.start = float(starts[own[0]])
            token.end = float(ends[own[-1]])
        tokens.append(token)
    return tokens


def _extra_letters(
    written: Letters, spoken: list[SpokenWord], heard: Letters, alignment: Alignment
) -> np.ndarray:
    """For each written word, count the heard letters in and after it that have no partner."""
    is_number = heard.spread([has_number(word.text) for word in spoken]).astype(bool)
    is_extra = ~(alignment.is_unscripted | is_number | (heard.codes == ord(WILDCARD)))
    is_extra[alignment.partners[alignment.partners >= 0]] = False
    words = np.searchsorted(written.starts, alignment.places[is_extra]) - 1
    count = len(written.starts) - 1
    return np.bincount(words.clip(min=0), minlength=count)[:count]


def _letter_times(spoken: list[SpokenWord], heard: Letters) -> tuple[np.ndarray, np.ndarray]:
    """Return when each heard letter starts and ends. A word's letters share its time evenly."""
    lengths = np.array([word.end - word.start for word in spoken]) / np.diff(heard.starts).clip(1)
    seconds = heard.spread(lengths)
    before = np.arange(len(heard.codes)) - heard.spread(heard.starts[:-1])
    starts = heard.spread([word.start for word in spoken]) + before * seconds
    return starts, starts + seconds


def _without_silent_asides(
    placed: list[tuple[int, Token]], script: list[ScriptWord]
) -> list[tuple[int, Token]]:
    balance: Counter[int] = Counter()
    for (_, token), word in zip(placed, script, strict=True):
        balance[word.aside] += 2 * token.matches - token.letters
    kept: list[tuple[int, Token]] = []
    space = ""  # that stood before a removed aside
    for (place, token), word in zip(placed, script, strict=True):
        is_punctuation = not any(map(str.isalnum, word.text))
        if kept and is_punctuation:
            kept[-1][1].text += word.text
        elif not word.aside or balance[word.aside] > 0:
            token.text = token.text if token.text.startswith(" ") else space + token.text
            kept.append((place, token))
            space = ""
            continue
        elif word.text.startswith(" "):
            space = " "
        if kept:
            kept[-1][1].ending = max(kept[-1][1].ending, word.ending)
    return kept


def _mark_differences(tokens: list[Token]) -> None:
    """Where text without speech meets speech without text, one stands in for the other."""
    for is_faulty, neighbours in itertools.groupby(tokens, lambda token: bool(token.fault)):
        group = list(neighbours)
        if is_faulty and len({token.fault for token in group}) > 1:
            for token in group:
                token.fault = Reason.DIFFERENT


def _repeat_breaks(tokens: list[Token]) -> None:
    """Speech without text ends with the break of the text that it has interrupted."""
    ending = Break.SENTENCE
    for token, following in itertools.pairwise(tokens):
        if token.text:
            ending = token.ending
        elif following.text:
            token.ending = ending
