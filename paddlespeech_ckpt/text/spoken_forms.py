"""Writes numbers, amounts, dates and times as they are spoken.

English and Chinese use wetext's grammars. The forms that those misread are first rewritten into
ones that they read correctly. Other languages use the spelling rules of Unicode's CLDR.
"""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import InputError
from ..extras import import_extra
from .languages import base_language

_FRACTIONS = "\u00bc-\u00be\u2150-\u215e"
_HAS_NUMBER = re.compile(rf"[\d{_FRACTIONS}]")
_FRACTION = re.compile(rf"(?:(\d) ?)?([{_FRACTIONS}])")
# wetext escapes quotes and backslashes, and fails on many rare symbols, so it never sees them.
_ENGLISH_RUN = (
    r"[A-Za-z0-9 !#-)+-;=?@\u00a3\u00a5\u00b0\u00b2\u00b3\u20ac]+"
    r"(?!(?<=[A-Za-z])[^\W\d])"  # It does not end inside a word, before an accented letter.
)
_CHINESE_RUN = r'[^"\\]+'
_SMALLER_RUNS = (r"\S+", r"\d+")
_SMALL_CHANGE = {
    "$": ("cent", "cents"),
    "\u20ac": ("cent", "cents"),
    "\u00a3": ("penny", "pence"),
}
_YEAR = r"(?:1[1-9]|20)\d\d"
_LONE_THOUSAND = re.compile(
    r"(\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred) )?\bthousand"
)
_WITH_DECIMAL_POINT = {
    "am", "ar", "cy", "fil", "ga", "he", "hi", "ja", "km",
    "ko", "ms", "mt", "my", "ne", "sw", "ta", "th", "yue",
}  # fmt: skip
_WITHOUT_SPACES = {"ja", "km", "lo", "my", "th", "yue"}
_CLDR_CODES = {"nb": "no", "tl": "fil"}
_MOST_DIGITS = 15  # A longer number is read digit by digit.


def spoken_form(text: str, language: str | None) -> str:
    """Return `text` with its numbers written as words of `language`, a code such as `pt-BR`.

    Raises InputError if the text has a number and the language is missing or has no rules.
    """
    if not _HAS_NUMBER.search(text):
        return text
    if not language:
        raise InputError(
            "data.normalise: numbers needs to know the text's language. Set data.language to its "
            "code, such as en, or give the listing a language column."
        )
    digits = re.sub(r"\d", lambda digit: str(int(digit[0])), text)  # of any script
    code = base_language(language)
    if code == "en":
        spoken = _english(digits)
    elif code in ("zh", "cmn"):
        spoken = _chinese(digits)
    else:
        spoken = _by_cldr(digits, language)
    # A transcript in capitals stays so. A few capitals, as in "5 GB", do not make it one.
    is_in_capitals = text.isupper() and sum(map(str.isupper, text)) > 3
    return " ".join((spoken.upper() if is_in_capitals else spoken).split())


@functools.cache
def _grammar(code: str, extra: str) -> Callable[[str], str]:
    wetext = import_extra("wetext", extra, "Writing numbers as words")
    return wetext.Normalizer(lang=code, operator="tn").normalize


def _read_runs(text: str, patterns: Sequence[str], read: Callable[[str], str]) -> str:
    """Apply `read` to each match of the first pattern that has a number.

    A match that the grammar cannot read is tried again in the smaller parts of the next pattern.
    """

    def replace(run: re.Match[str]) -> str:
        core = run[0].strip()
        try:
            return run[0].replace(core, read(core)) if _HAS_NUMBER.search(core) else run[0]
        except AssertionError:  # This is how wetext says that its grammar has no path.
            return _read_runs(run[0], patterns[1:], read)

    return re.sub(patterns[0], replace, text) if patterns else text


def _with_plain_fractions(text: str, joiner: str) -> str:
    def replace(match: re.Match[str]) -> str:
        fraction = unicodedata.normalize("NFKC", match[2])
        return f"{match[1]}{joiner}{fraction}" if match[1] else fraction

    return _FRACTION.sub(replace, text).replace("\u2044", "/")


def _english(text: str) -> str:
    text = _with_plain_fractions(text, " ")
    text = re.sub(r"(?<![^\s(])[-\u2212](?=[$\u20ac\u00a3]?\d)", "minus ", text)
    text = re.sub(r"(?<=\d)\u2013(?=\d)", "-", text)
    text = re.sub(rf"(?<![\d-])({_YEAR})-({_YEAR})(?![\d-])", r"\1 to \2", text)
    text = re.sub(r"\b(1[1-9]|20)(\d0)['\u2019]?s\b", _decade, text)
    text = re.sub(r"([$\u20ac\u00a3]\d{1,3}) thousand\b", r"\1,000", text)
    text = re.sub(r"(?<![\d.,:/-])1(00\d)(?![\d:/-])", r"1,\1", text)
    text = re.sub(r"([$\u20ac\u00a3])(\d[\d,]*)\.(\d\d)\b(?! ?(?:[mb]|tr)illion)", _price, text)
    return _read_runs(text, (_ENGLISH_RUN, *_SMALLER_RUNS), _read_english)


def _decade(match: re.Match[str]) -> str:
    century, decade = match.groups()
    if decade == "00":
        return "two thousands" if century == "20" else f"{century} hundreds"
    tens = _grammar("en", "english")(decade)
    return f"{century} {tens.removesuffix('y')}{'ies' if tens.endswith('y') else 's'}"


def _price(match: re.Match[str]) -> str:
    currency = match[1]
    whole = match[2]
    cents = int(match[3])
    one, many = _SMALL_CHANGE[currency]
    parts = [f"{currency}{whole}"] if whole != "0" or not cents else []
    if cents:
        parts.append(f"{cents} {one if cents == 1 else many}")
    return " ".join(parts)


def _read_english(text: str) -> str:
    # wetext reads 1,205 as "thousand two hundred and five". A "thousand" that the text itself
    # has is hidden meanwhile, so that "a thousand" does not get the missing "one".
    hidden = "tHOUSAND"
    spoken = _grammar("en", "english")(re.sub(r"(?<!\d )thousand", hidden, text))
    spoken = _LONE_THOUSAND.sub(lambda match: f"{match[1] or 'one '}thousand", spoken)
    return spoken.replace(hidden, "thousand")


def _chinese(text: str) -> str:
    text = _with_plain_fractions(text, "又")
    # wetext says 两 before every measure word, but ordinals and dates take 二.
    text = re.sub(r"(?<=第)2(?![\d.,])|(?<![\d.])2(?=[月日号楼]|年级)", "二", text)
    return _read_runs(text, (_CHINESE_RUN, *_SMALLER_RUNS), _grammar("zh", "mandarin"))


@functools.cache
def _cldr_rules(language: str) -> Any:
    engine = import_extra("unicode_rbnf", "numbers", "data.normalise: numbers").RbnfEngine
    known = {name.lower(): name for name in engine.get_supported_languages()}
    code = base_language(language)
    for name in (language.lower().replace("-", "_"), code, _CLDR_CODES.get(code)):
        if name in known:
            return engine.for_language(known[name])
    raise InputError(
        f"data.normalise: numbers has no rules for the language '{language}'. Write the numbers "
        f"as words, or set data.language to one of: {', '.join(known.values())}."
    )


def _by_cldr(text: str, language: str) -> str:
    """Spell whole numbers and decimals. Signs, units and currencies stay as they are."""
    rules = _cldr_rules(language)
    code = base_language(language)
    mark, separators = (r"\.", ",") if code in _WITH_DECIMAL_POINT else (",", ". ")
    space = "" if code in _WITHOUT_SPACES else " "

    def say(number: int | str) -> str:
        return rules.format_number(number).text

    def one_by_one(digits: str) -> str:
        return space.join(say(int(digit)) for digit in digits)

    def replace(match: re.Match[str]) -> str:
        whole = re.sub(r"\D", "", match[1])
        decimals = match[2]
        is_code = whole.startswith("0") or len(whole) > _MOST_DIGITS
        words = one_by_one(whole) if is_code else say(int(whole))
        if decimals:
            # Only the word for the mark is taken, since the rules drop zeros at the end.
            example = re.fullmatch(f"{say(7)}(.+){say(5)}", say("7.5"))
            if not example:
                return match[0]
            words += example[1] + one_by_one(decimals)
        before = space if text[: match.start()][-1:].isalpha() else ""
        after = space if text[match.end() :][:1].isalpha() else ""
        return before + words + after

    # The groups of two digits are those of India: 1,00,000.
    pairs = r"(?:,\d\d)*" if separators == "," else ""
    grouped = rf"[1-9]\d{{0,2}}{pairs}(?:[{separators}]\d{{3}})+(?!\d)"
    return re.sub(rf"({grouped}|\d+)(?:{mark}(\d+))?", replace, text)
