"""What a voice reads: characters, or phones from a manifest, a lexicon or a language's rules."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from ..config.rules import OnInitFrom, OnResume
from ..config.section import CheckedSection
from ..data.utterance import Utterance
from ..files import read_lines
from ..schema import Recipe
from ..text import paddlespeech_phones
from ..text.lexicon import parse_lexicon
from ..text.normal_form import normalise
from ..text.normaliser import normalise_text
from ..text.pronunciation import SPACE, UnknownWords, pronounce
from ..text.sentences import sentences, short_pieces
from ..text.tags import TAG
from . import espeak
from .table import TOKENS, Tokenizer, read_table, with_special_symbols

LEXICON = "lexicon.txt"

_LONGEST_SENTENCE = 200  # in characters
_ENGLISH_VOWEL = re.compile("[A-Z]{2}[012]")
_LANGUAGES = {"english": "en", "mandarin": "zh"}  # by `data.text`


class PhonemeKeys(CheckedSection):
    text: Literal["characters", "phones", "lexicon", "english", "mandarin", "espeak"] = "characters"
    """What the voice reads. `phones` takes a manifest's `phones`, or else its text, as they are."""
    lexicon: Annotated[Path | None, OnResume.LOCAL] = None
    """Lines of `word phone phone ...`, for `text: lexicon`; with `english`, your own additions."""
    phone_set: Annotated[Literal["standard", "paddlespeech"], OnInitFrom.WARN] = "standard"
    """For `english` and `mandarin`: `paddlespeech` gives the phones that its voices read."""
    espeak_voice: Annotated[str | None, OnInitFrom.WARN] = None
    """For `text: espeak`, eSpeak NG's voice, such as `en-us`. Default: the text's language."""
    spaces: Annotated[bool, OnInitFrom.WARN] = True
    """Whether the space between words is a symbol. If not, pauses are learned from punctuation."""

    def check(self, recipe: Recipe) -> None:
        if self.text != "english" and bool(self.lexicon) != (self.text == "lexicon"):
            raise recipe.error("data.text", "set 'text: lexicon' and data.lexicon together.")
        # A pretrained voice brings its own. If that cannot be opened, the run will say so.
        has_voice = self.espeak_voice or getattr(recipe.model, "pretrained", None)
        if self.text == "espeak" and not (has_voice or recipe.data.language):
            problem = "eSpeak NG needs a language. Set data.language, to a code such as en-us."
            raise recipe.error("data.text", problem)


class PhonemeTokenizer(Tokenizer):
    """`lexicon` is the content of `data.lexicon`."""

    def __init__(self, symbols: Sequence[str], recipe: Recipe, lexicon: str) -> None:
        super().__init__(symbols)
        keys = recipe.section("data", PhonemeKeys)
        self.kind = keys.text
        self._phone_set = keys.phone_set
        self._espeak_voice = keys.espeak_voice
        self._has_spaces = keys.spaces
        self._recipe = recipe
        self._language = recipe.data.language
        self._form = recipe.data.unicode_form
        self._lexicon_text = lexicon
        self._lexicon = parse_lexicon(lexicon.splitlines(), self._language, self._form)
        self._by_normal_form = {normalise(symbol): symbol for symbol in symbols}
        # A voice that has learned none of CMUdict's vowels may still have learned letters.
        self._spells_english = bool(symbols) and not any(map(_ENGLISH_VOWEL.fullmatch, symbols))

    @classmethod
    def learn(cls, recipe: Recipe, utterances: Sequence[Utterance]) -> Tokenizer:
        return cls((), recipe, _read_lexicon(recipe)).refit(utterances)

    @classmethod
    def from_pretrained(
        cls, recipe: Recipe, files: Mapping[str, bytes], utterances: Sequence[Utterance]
    ) -> Tokenizer:
        return cls(read_table(files[TOKENS]), recipe, _read_lexicon(recipe)).refit(utterances)

    @classmethod
    def load(cls, recipe: Recipe, files: Mapping[str, bytes]) -> Tokenizer:
        is_named = recipe.is_set_by_user("data.lexicon")  # It may have been edited since.
        lexicon = _read_lexicon(recipe) if is_named else files.get(LEXICON, b"").decode()
        return cls(read_table(files[TOKENS]), recipe, lexicon)

    def refit(self, utterances: Sequence[Utterance]) -> Tokenizer:
        symbols: set[str] = set()
        for utterance in utterances:
            with suppress(UnknownWords):  # Screening drops such an utterance, and says why.
                symbols.update(self.symbols_of(utterance))
        return type(self)(self._table_with(symbols), self._recipe, self._lexicon_text)

    def _table_with(self, symbols: set[str]) -> list[str]:
        if getattr(self._recipe.model, "pretrained", None):  # It keeps the phones that it knows.
            return [*self.symbols[:-1], *sorted(symbols - self.ids.keys()), self.symbols[-1]]
        return with_special_symbols(symbols)

    def spoken_symbols(self) -> list[str]:
        """The table without its special symbols."""
        return list(self.symbols[2:-1])

    def files(self) -> dict[str, bytes]:
        lexicon = {LEXICON: self._lexicon_text.encode()} if self._lexicon_text else {}
        return super().files() | lexicon

    def split(self, text: str) -> list[str]:
        return self._spaced(self._pronounce(text, self._language))

    def sentences(self, text: str) -> Iterator[list[str]]:
        """Yield each sentence's symbols, for a text that has not been through `data.normalise`."""

        def normalised(piece: str) -> str:
            return normalise_text(piece, self._recipe.data.normalise, self._language)

        text = "\n".join(normalise(line, self._form) for line in text.splitlines())
        for sentence in sentences(text, self.spoken_language()):
            if self.kind == "espeak":
                for phonemes in espeak.phonemize(normalised(sentence), self.espeak_voice()):
                    yield self._known(self._spaced(self._split_ipa(phonemes)))
            else:
                for piece in short_pieces(sentence, _LONGEST_SENTENCE):
                    yield self.split(normalised(piece))

    def spoken_language(self) -> str | None:
        """The language that the recipe names, or else that of its way to read."""
        if self._language:
            return self._language
        return self.espeak_voice() if self.kind == "espeak" else _LANGUAGES.get(self.kind)

    def espeak_voice(self, language: str | None = None) -> str:
        """The voice of eSpeak NG that reads a text in `language`, by default the recipe's."""
        return espeak.voice_name(self._espeak_voice or language or self._language or "")

    def symbols_of(self, utterance: Utterance) -> list[str]:
        phones = utterance.extra.get("phones")
        if phones and self.kind == "phones":
            return phones
        return self._spaced(self._pronounce(utterance.text, utterance.language or self._language))

    def _spaced(self, symbols: list[str]) -> list[str]:
        return symbols if self._has_spaces else [symbol for symbol in symbols if symbol != SPACE]

    def _pronounce(self, text: str, language: str | None) -> list[str]:
        if self.kind == "espeak":
            return self._split_ipa(" ".join(espeak.phonemize(text, self.espeak_voice(language))))
        if self._phone_set == "paddlespeech" and self.kind in ("english", "mandarin"):
            return paddlespeech_phones.pronounce(text, self.kind, self._lexicon, self.ids)
        has_listed_tag = any(tag.lower() in self._lexicon for tag in TAG.findall(text))
        keeps_tags = has_listed_tag or self.keeps_tags(text)
        symbols = pronounce(
            text, self.kind, self._lexicon, language, keeps_tags, self._spells_english
        )
        if self.kind != "phones":
            return symbols
        # A text's accents are composed, while the table has its phones as they were written.
        return [s if s in self.ids else self._by_normal_form.get(s, s) for s in symbols]

    def _split_ipa(self, phonemes: str) -> list[str]:
        """Each symbol takes at least a frame, so a mark is no symbol of its own."""
        return [SPACE if symbol == " " else symbol for symbol in espeak.join_marks(phonemes)]

    def _known(self, symbols: Iterable[str]) -> list[str]:
        if self.kind != "espeak":
            return list(symbols)
        return [espeak.nearest_known(symbol, self.ids) for symbol in symbols]

    def encode_sentence(self, symbols: Iterable[str]) -> np.ndarray:
        """The ids of a sentence, with the table's last token at both ends for the silence there."""
        edge = len(self) - 1
        ids = [self.ids.get(symbol, self.unknown) for symbol in self._known(symbols)]
        return np.array([edge, *ids, edge])


def _read_lexicon(recipe: Recipe) -> str:
    path = recipe.section("data", PhonemeKeys).lexicon
    return "".join(read_lines(path, recipe.data.encoding)) if path else ""
