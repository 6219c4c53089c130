"""Symbols and ids as Piper lays them out."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ....data.utterance import Utterance
from ....pretrained.piper.config import END, PAD, START
from ....schema import Recipe
from ....terminal import log
from ....text.casing import lower
from ....text.pronunciation import SPACE
from ....tokenizers.espeak import voice_name
from ....tokenizers.phonemes import PhonemeKeys, PhonemeTokenizer
from ....tokenizers.table import Tokenizer


def unused_symbol(number: int) -> str:
    """The name of a row that a pretrained voice has no phoneme for."""
    return f"<unused{number}>"


def is_unused(symbol: str) -> bool:
    return symbol.startswith("<unused")


def is_same_language(first: str, second: str) -> bool:
    """Whether two languages or voices of eSpeak NG differ at most in their region."""
    return voice_name(first).partition("-")[0] == voice_name(second).partition("-")[0]


class PiperTokenizer(PhonemeTokenizer):
    """For `espeak` and `characters`, a symbol is one code point, with accents split off."""

    @classmethod
    def from_pretrained(
        cls, recipe: Recipe, files: Mapping[str, bytes], utterances: Sequence[Utterance]
    ) -> Tokenizer:
        keys = recipe.section("data", PhonemeKeys)
        language = recipe.data.language
        voice = keys.espeak_voice if keys.text == "espeak" else None
        if voice and language and not is_same_language(voice, language):
            log.warning(
                "data.language is %s, but eSpeak NG will read the texts as '%s'. To change the "
                "voice's language, set data.espeak_voice to %s.",
                language,
                voice_name(voice),
                voice_name(language),
            )
        return super().from_pretrained(recipe, files, utterances)

    def spoken_symbols(self) -> list[str]:
        return [s for s in self.symbols if s not in (PAD, START, END) and not is_unused(s)]

    def _table_with(self, symbols: set[str]) -> list[str]:
        is_pretrained = getattr(self._recipe.model, "pretrained", None)
        kept = self.symbols if is_pretrained else [PAD, START, END, SPACE]
        return [*kept, *sorted(symbols - {*kept})]

    def _pronounce(self, text: str, language: str | None) -> list[str]:
        if self.kind != "characters":
            return super()._pronounce(text, language)
        # A pretrained voice may know capitals.
        if not all(letter in self.ids for letter in _decomposed(text) if letter.isupper()):
            text = lower(text, language)
        return self._split_ipa(_decomposed(text))

    def _split_ipa(self, phonemes: str) -> list[str]:
        return [SPACE if symbol == " " else symbol for symbol in self._symbol.findall(phonemes)]

    def _known(self, symbols: Iterable[str]) -> list[str]:
        return list(symbols)

    @functools.cached_property
    def clusters(self) -> list[str]:
        """The groups of phonemes that a pretrained voice reads as one symbol, longest first."""
        groups = (s for s in self.symbols if len(s) > 1 and s != SPACE and not is_unused(s))
        return sorted(groups, key=len, reverse=True) if self.kind == "espeak" else []

    @functools.cached_property
    def _symbol(self) -> re.Pattern[str]:
        return re.compile("|".join([*map(re.escape, self.clusters), "."]))

    def encode_sentence(self, symbols: Iterable[str]) -> np.ndarray:
        """The ids of a sentence: start, pad, each known symbol with a pad after it, and end."""
        ids = [self.ids[symbol] for symbol in (START, *symbols) if symbol in self.ids]
        padded = (token for number in ids for token in (number, self.ids[PAD]))
        return np.array([*padded, self.ids[END]])


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", text)
