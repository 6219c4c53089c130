"""Converts text to the characters or phonemes that a TTS model takes as input."""

import functools
import itertools
import re
import unicodedata
from collections import ChainMap

from ..errors import InputError, abridge
from ..extras import import_extra
from ..terminal import log
from .casing import lower
from .lexicon import Lexicon
from .normaliser import normalise_text
from .tags import TAG, split_at_tags

SPACE = "<space>"

_TITLES = {"mr": "mister", "mrs": "missus", "dr": "doctor"}
_WORD_OR_MARK = re.compile(r"\w+(?:'\w+)*|\S")
_TITLE = re.compile(rf"\b({'|'.join(_TITLES)})\.")
_ENGLISH_WORD = re.compile(r"([a-z]+(?:'[a-z]+)*)")
_SHORTEST_PART = 3  # of a word that the dictionary lacks. Shorter entries are mostly abbreviations.
_warn_once = functools.cache(log.warning)


class UnknownWords(InputError):
    pass


def characters(text: str) -> list[str]:
    return [SPACE if character == " " else character for character in text]


def characters_and_tags(text: str) -> list[str]:
    """Split into characters, with one symbol for each tag such as `[noise]`."""
    symbols = []
    for part, is_tag in split_at_tags(text):
        symbols += [part] if is_tag else characters(part)
    return symbols


def is_punctuation(symbol: str) -> bool:
    return (
        len(symbol) == 1 and unicodedata.category(symbol).startswith("P") and symbol not in "#%&@"
    )


def pronounce(
    text: str,
    kind: str,
    lexicon: Lexicon,
    language: str | None = None,
    keeps_tags: bool = True,
    spells_english: bool = False,
) -> list[str]:
    """Return the symbols for `text`.

    `kind` is "phones", "characters", "mandarin", "english" or "lexicon". For "english", the entries
    of `lexicon` override CMUdict. For "lexicon", a missing word raises UnknownWords. `language`
    is `data.language`. Without `keeps_tags`, a tag such as `[noise]` is read like other text.
    In Mandarin, an English word gets CMUdict's phones, or with `spells_english` its letters.
    """
    if kind == "phones":
        return text.split()
    if kind == "mandarin":
        text = normalise_text(text, ("numbers", "lower"), "zh")
        symbols = []
        for part, is_tag in split_at_tags(text):
            if is_tag and keeps_tags:
                symbols.append(part)
            else:
                symbols += _pinyin(part) if spells_english else _pinyin_and_english(part)
        return symbols
    if kind == "english":
        # A word that the dictionary lacks is given as its letters, which the voice learns too.
        known = ChainMap(lexicon, cmudict())
        return _to_symbols(_words(spell_out(text), known, keeps_tags), known)
    text = lower(text, language)
    if kind == "characters":
        return characters_and_tags(text) if keeps_tags else characters(text)
    words = _words(text.replace("\u2019", "'"), lexicon, keeps_tags)
    unknown = [word for word in words if word not in lexicon and not is_punctuation(word)]
    if unknown:
        raise UnknownWords(f"not in the lexicon: {abridge(unknown)}")
    return _to_symbols(words, lexicon)


def spell_out(text: str) -> str:
    """Return English text in lower case, with its numbers, amounts and titles as words."""
    text = normalise_text(text.replace("\u2019", "'"), ("numbers", "lower"), "en")
    text = _TITLE.sub(lambda match: _TITLES[match[1]], text)
    return " ".join(text.replace("&", " and ").split())


def _words(text: str, lexicon: Lexicon, keeps_tags: bool) -> list[str]:
    """Split into words and punctuation. A lexicon word stays whole even if it has punctuation."""
    words: list[str] = []
    for token in (TAG.sub(r" \1 ", text) if keeps_tags else text).split():
        punctuation = "".join(filter(is_punctuation, token))
        before, core, after = token.partition(token.strip(punctuation) or token)
        if keeps_tags and TAG.fullmatch(token):
            words.append(token)
        elif core in lexicon:
            words += [*before, core, *after]
        else:
            words += _WORD_OR_MARK.findall(token)
    return words


def _to_symbols(words: list[str], lexicon: Lexicon) -> list[str]:
    symbols: list[str] = []
    for word in words:
        if symbols and not is_punctuation(word):
            symbols.append(SPACE)
        symbols += lexicon.get(word, [word] if TAG.fullmatch(word) else list(word))
    return symbols


@functools.cache
def cmudict() -> Lexicon:
    entries = import_extra("cmudict", "english", "Reading English words").dict()
    return {word: spoken[0] for word, spoken in entries.items()}


def english_phones(word: str, lexicon: Lexicon) -> list[str]:
    """Return a word's phones. One that `lexicon` lacks is put together from words and letters."""
    if word in lexicon:
        return lexicon[word]
    if word.endswith("'s"):
        stem = english_phones(word[:-2], lexicon)
        if stem[-1] in ("S", "Z", "SH", "ZH", "CH", "JH"):
            return [*stem, "IH0", "Z"]
        return [*stem, "S" if stem[-1] in ("P", "T", "K", "F", "TH") else "Z"]
    rest = "".join(filter(str.isalpha, unicodedata.normalize("NFD", word)))
    parts = []
    while rest:
        starts = (rest[:size] for size in range(len(rest), _SHORTEST_PART - 1, -1))
        parts.append(next((start for start in starts if start in lexicon), rest[0]))
        rest = rest[len(parts[-1]) :]
    _warn_once(f"'{word}' is not in the dictionary, and is read as '{' '.join(parts)}'.")
    # CMUdict lists a letter's name with a dot: "a." is the letter, and "a" the article.
    entries = (part if len(part) > 1 else f"{part}." for part in parts)
    return list(itertools.chain(*(lexicon.get(entry, [entry[0]]) for entry in entries)))


def _pinyin_and_english(text: str) -> list[str]:
    symbols = []
    for number, part in enumerate(_ENGLISH_WORD.split(text.replace("\u2019", "'"))):
        symbols += english_phones(part, cmudict()) if number % 2 else _pinyin(part)
    return symbols


def _pinyin(text: str) -> list[str]:
    """Return pinyin initials and finals. Each final ends in its tone, from 1 to 5."""
    pinyin = import_extra("pypinyin", "mandarin", "data.text: mandarin")
    syllables = pinyin.lazy_pinyin(
        text, pinyin.Style.TONE3, errors=list, neutral_tone_with_five=True, tone_sandhi=True
    )
    symbols = []
    for syllable in syllables:
        match = re.fullmatch(r"([zcs]h|[b-df-hj-np-tw-z](?=\w\w))?(.+)", syllable)
        if match:
            symbols += [part for part in match.groups() if part not in (None, " ")]
    return symbols
