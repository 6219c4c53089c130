"""The base of all tokenizers: a table of symbols, stored as PaddleSpeech stores `vocab.txt`."""

import functools
from collections.abc import Iterable, Mapping, Sequence

from ..data.utterance import Utterance
from ..schema import Recipe
from ..text.pronunciation import SPACE, characters, characters_and_tags
from ..text.tags import TAG

LANGUAGES = "languages.txt"  # those on which a multilingual model was tuned
TOKENS = "tokens.txt"
UNKNOWN = "<unk>"
BLANK = "<blank>"
_FIRST = (BLANK, UNKNOWN)
_LAST = ("<eos>",)


def write_table(symbols: Iterable[str]) -> bytes:
    """One symbol on each line."""
    return "".join(f"{symbol}\n" for symbol in symbols).encode()


def read_table(table: bytes) -> list[str]:
    return table.decode().split("\n")[:-1]


def with_special_symbols(symbols: Iterable[str]) -> list[str]:
    """`<blank>`, `<unk>`, the distinct symbols in sorted order, and `<eos>`."""
    return [*_FIRST, *sorted(set(symbols) - {*_FIRST, *_LAST}), *_LAST]


def without_reserved(symbols: Iterable[str]) -> list[str]:
    """A text may have the tags `<blank>` and `<eos>`, which cannot be labels. They are unknown."""
    return [UNKNOWN if symbol in _FIRST or symbol in _LAST else symbol for symbol in symbols]


class Tokenizer:
    """Turns text into ids and back. By default the tokens are the training text's characters.

    A pretrained model brings its own table: its subclass overrides `load` to read that, and
    `refit` to keep it, and sets `blank` and `unknown` to that table's ids.
    """

    blank = 0
    unknown = 1

    def __init__(self, symbols: Sequence[str]) -> None:
        self.symbols = list(symbols)
        self.ids = {symbol: number for number, symbol in enumerate(symbols)}

    @classmethod
    def learn(cls, recipe: Recipe, utterances: Sequence[Utterance]) -> "Tokenizer":
        """The tokenizer of a new run, from all training utterances whose audio can be read."""
        return cls(()).refit(utterances)

    @classmethod
    def from_pretrained(
        cls, recipe: Recipe, files: Mapping[str, bytes], utterances: Sequence[Utterance]
    ) -> "Tokenizer":
        """In place of `learn`, from a pretrained model's `files`. There may be no utterances."""
        return cls.load(recipe, files)

    @classmethod
    def load(cls, recipe: Recipe, files: Mapping[str, bytes]) -> "Tokenizer":
        """The tokenizer that wrote `files`."""
        return cls(read_table(files[TOKENS]))

    def refit(self, utterances: Sequence[Utterance]) -> "Tokenizer":
        """A tokenizer that splits text as this one does, with the table of these utterances."""
        return type(self)(with_special_symbols(s for u in utterances for s in self.symbols_of(u)))

    def files(self) -> dict[str, bytes]:
        """What checkpoints and bundles store of it."""
        return {TOKENS: write_table(self.symbols)}

    def __len__(self) -> int:
        return len(self.symbols)

    def keeps_tags(self, text: str) -> bool:
        """Whether the tags in `text`, such as `[noise]`, are one symbol each.

        They are, unless the table was learned from spelled tags: it then has the brackets, and no
        tag but the special symbols.
        """
        if not self._spelled_brackets:
            return True
        tags = (tag for tag in TAG.findall(text) if tag not in (*_FIRST, *_LAST))
        return not any(tag[0] in self._spelled_brackets for tag in tags)

    @functools.cached_property
    def _spelled_brackets(self) -> set[str]:
        learned = [symbol for symbol in self.symbols if symbol not in (*_FIRST, *_LAST, SPACE)]
        if any(map(TAG.search, learned)):
            return set()
        return set("[<{") & set("".join(learned))

    def split(self, text: str) -> list[str]:
        """The symbols of a text, whether or not the table has them."""
        return characters(text)

    def symbols_of(self, utterance: Utterance) -> list[str]:
        return self.split(utterance.text)

    def encode(self, text: str) -> list[int]:
        return [self.ids.get(symbol, self.unknown) for symbol in self.split(text)]

    def spelling(self, token: int) -> str:
        """The text that a token stands for. Special tokens stand for none."""
        symbol = self.symbols[token]
        if symbol in _FIRST or symbol in _LAST:
            return ""
        return " " if symbol == SPACE else symbol

    def decode(self, tokens: Iterable[int]) -> str:
        return " ".join("".join(map(self.spelling, tokens)).split())


class TagTokenizer(Tokenizer):
    """Characters, and one token for each tag such as `[noise]`."""

    def split(self, text: str) -> list[str]:
        if not self.keeps_tags(text):
            return characters(text)
        return without_reserved(characters_and_tags(text))


class NoTokenizer(Tokenizer):
    """For a model that reads no text."""

    @classmethod
    def load(cls, recipe: Recipe, files: Mapping[str, bytes]) -> Tokenizer:
        return cls(())

    def refit(self, utterances: Sequence[Utterance]) -> Tokenizer:
        return self

    def files(self) -> dict[str, bytes]:
        return {}
