"""A recogniser's tokens, learned from its training text: characters or SentencePiece's."""

import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import sentencepiece
from pydantic import PositiveInt

from ..config.section import Section
from ..data.utterance import Utterance
from ..errors import InputError
from ..schema import Recipe
from ..text.tags import TAG, split_at_tags, without_tags
from .table import (
    TOKENS,
    UNKNOWN,
    TagTokenizer,
    Tokenizer,
    read_table,
    with_special_symbols,
    without_reserved,
)

SUBWORDS = "subwords.model"
_WORD_START = "\u2581"


class TokenKeys(Section):
    tokens: Literal["characters", "sentencepiece", "words"] = "characters"
    """What the model predicts. `words` suits a small, closed vocabulary."""
    vocabulary_size: PositiveInt = 5000
    """The most pieces or words to learn."""


def train_subwords(texts: Iterable[str], size: int, whole_words: bool = False) -> bytes:
    """At most `size` pieces: a unigram model that covers every character, or the top words."""
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=model,
            model_type="word" if whole_words else "unigram",
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            bos_id=-1,
            eos_id=-1,
            num_threads=1,  # more would change the result
            minloglevel=2,
        )
    except RuntimeError as error:
        cause = str(error).rpartition("] ")[2].partition(". Increase")[0]
        raise InputError(f"SentencePiece failed: {cause}. Raise data.vocabulary_size.") from None
    return model.getvalue()


def _tag_symbol(tag: str) -> str:
    """A tag is a word of its own, unless it is one of the table's special symbols."""
    return UNKNOWN if without_reserved([tag]) == [UNKNOWN] else _WORD_START + tag


class SubwordTokenizer(Tokenizer):
    """`model` is a serialised SentencePiece model. Each of `tags` is one more token."""

    def __init__(self, model: bytes, tags: Iterable[str] = ()) -> None:
        self._model = model
        self._splitter = sentencepiece.SentencePieceProcessor(model_proto=model)
        pieces = map(self._splitter.id_to_piece, range(len(self._splitter)))
        super().__init__(with_special_symbols([*pieces, *map(_tag_symbol, tags)]))

    def refit(self, utterances: Sequence[Utterance]) -> Tokenizer:
        return self

    def files(self) -> dict[str, bytes]:
        return super().files() | {SUBWORDS: self._model}

    def split(self, text: str) -> list[str]:
        symbols: list[str] = []
        for part, is_tag in split_at_tags(text) if self.keeps_tags(text) else [(text, False)]:
            symbols += [_tag_symbol(part)] if is_tag else self._splitter.encode(part, out_type=str)
        return symbols

    def spelling(self, token: int) -> str:
        return super().spelling(token).replace(_WORD_START, " ")


class LearnedTokenizer(Tokenizer):
    """Characters, subwords or words, as `data.tokens` says."""

    @classmethod
    def learn(cls, recipe: Recipe, utterances: Sequence[Utterance]) -> Tokenizer:
        keys = recipe.section("data", TokenKeys)
        texts = [utterance.text for utterance in utterances if utterance.text]
        tags = {tag for text in texts for tag in TAG.findall(text)}
        if tags:
            texts = list(filter(None, map(without_tags, texts)))
        if keys.tokens == "characters" or not texts:
            return TagTokenizer(()).refit(utterances)
        model = train_subwords(texts, keys.vocabulary_size, keys.tokens == "words")
        return SubwordTokenizer(model, tags)

    @classmethod
    def load(cls, recipe: Recipe, files: Mapping[str, bytes]) -> Tokenizer:
        symbols = read_table(files[TOKENS])
        if SUBWORDS not in files:
            return TagTokenizer(symbols)
        words = [symbol[1:] for symbol in symbols if symbol.startswith(_WORD_START)]
        return SubwordTokenizer(files[SUBWORDS], filter(TAG.fullmatch, words))
