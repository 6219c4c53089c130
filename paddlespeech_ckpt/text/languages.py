"""Languages as people write them in a listing: `pt-BR`, `por`, `Portuguese` or `português`."""

import functools
import re
from typing import Protocol

import babel

# Common names that Unicode's English list lacks.
_OTHER_NAMES = {
    "bengali": "bn",
    "castilian": "es",
    "farsi": "fa",
    "mandarin": "zh",
    "maori": "mi",
    "myanmar": "my",
    "nynorsk": "nn",
}


class LanguageRule(Protocol):
    """How a model that is told its language chooses one."""

    @property
    def is_for_each_piece(self) -> bool:
        """Whether a language is detected for each piece, and not once for a recording."""

    def of_row(self, language: str | None) -> str | None:
        """The code for a row of a listing, or None if its language has to be detected."""


@functools.cache
def base_language(language: str) -> str:
    """Return a language's shortest code, without region or script: `pt` for all of the above."""
    written = language.strip().lower()
    first = re.split(r"[-_(]", written)[0].strip()
    if len(first) == 2 and first.isascii():
        return first
    code = _codes_by_name().get(written) or _codes_by_name().get(first) or first
    shorter = babel.core.get_global("language_aliases").get(code, code) if len(code) > 2 else code
    return shorter.partition("_")[0]


@functools.cache
def _codes_by_name() -> dict[str, str]:
    in_english = {str(code): name for code, name in babel.Locale("en").languages.items()}
    common = [code for code in in_english if len(code) == 2 and babel.localedata.exists(code)]
    codes = {(babel.Locale(code).language_name or code).lower(): code for code in common}
    codes |= {name.lower(): code for code, name in in_english.items() if len(name) > 3}
    return codes | _OTHER_NAMES
