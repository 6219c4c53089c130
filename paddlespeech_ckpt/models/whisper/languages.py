"""Which language Whisper is told that it hears."""

import functools
from dataclasses import dataclass

import numpy as np

from ...schema import Recipe
from ...terminal import log
from .settings import WhisperDecodeSettings, WhisperSettings
from .tokenizer import DETECT, MIXED, WhisperTokenizer

UNKNOWN_LANGUAGE = -1  # in place of a language's token


@dataclass(frozen=True)
class LanguageChoice:
    """The recipe's language comes first, then a row's own, then the likeliest of `candidates`."""

    tokenizer: WhisperTokenizer
    fixed: int | None  # a token
    candidates: tuple[int, ...]
    reads_rows: bool = True
    is_for_each_piece: bool = False  # and not once for a recording

    @classmethod
    def for_training(cls, recipe: Recipe, tokenizer: WhisperTokenizer) -> "LanguageChoice":
        fixed = tokenizer.language_token(recipe.section("model", WhisperSettings).language)
        candidates = tokenizer.tuned_languages or tokenizer.languages.values()
        return cls(tokenizer, fixed, tuple(candidates))

    @classmethod
    def for_decoding(cls, recipe: Recipe, tokenizer: WhisperTokenizer) -> "LanguageChoice":
        asked = recipe.section("decode", WhisperDecodeSettings).language
        if not asked:
            return cls.for_training(recipe, tokenizer)
        fixed = None if asked in (DETECT, MIXED) else tokenizer.language_token(asked)
        candidates = tuple(tokenizer.languages.values())
        return cls(tokenizer, fixed, candidates, reads_rows=False, is_for_each_piece=asked == MIXED)

    @property
    def default(self) -> int | None:
        """The token for a recording that names no language, unless that has to be detected."""
        return self.fixed or (self.candidates[0] if len(self.candidates) == 1 else None)

    def of_row(self, language: str | None) -> str | None:
        """The code for a row of a listing, or None if its language has to be detected."""
        if not self.candidates:
            return "en"
        own = self.tokenizer.language_token(language)
        if language and self.reads_rows and not (own or self.fixed):
            _warn_of_unknown(language)
        token = self.fixed or (own if self.reads_rows else None) or self.default
        return self.tokenizer.code_of(token) if token else None

    def token(self, code: str | None) -> int:
        """The token for a result of `of_row`."""
        return self.tokenizer.language_token(code) or UNKNOWN_LANGUAGE

    def detect(self, logits: np.ndarray) -> int:
        """The likeliest candidate, from the logits that follow the start token."""
        return self.candidates[logits[list(self.candidates)].argmax()]


@functools.cache
def _warn_of_unknown(language: str) -> None:
    log.warning(
        "Whisper does not know the language '%s', so those rows count as naming none. Write the "
        "code of a related language in the listing.",
        language,
    )
