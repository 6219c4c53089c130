"""A recogniser's tokens, learned from its training text: characters or SentencePiece's."""

import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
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
WORD_START = "\u2581"


class TokenKeys(Section):
    tokens: Literal["characters", "sentencepiece", "words"] | Path = "characters"
    """What the model predicts, or a SentencePiece model. `words` suits a small vocabulary."""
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
    return UNKNOWN if without_reserved([tag]) == [UNKNOWN] else WORD_START + tag


class SubwordTokenizer(Tokenizer):
    """`model` is a serialised SentencePiece model. Each of `tags` is one more token."""

    def __init__(self, model: bytes, tags: Iterable[str] = ()) -> None:
        self._model = model
        self._splitter = sentencepiece.SentencePieceProcessor(model_proto=model)
        super().__init__(with_special_symbols([*self.scores(), *map(_tag_symbol, tags)]))

    def scores(self) -> dict[str, float]:
        """Each piece's log probability. A user's model may also have marks such as <s>."""
        splitter = self._splitter
        return {
            splitter.id_to_piece(n): splitter.get_score(n)
            for n in range(len(splitter))
            if not (splitter.is_control(n) or splitter.is_byte(n) or splitter.is_unknown(n))
        }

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
        return super().spelling(token).replace(WORD_START, " ")


def learn_tokens(kind: str | Path, size: int, utterances: Sequence[Utterance]) -> Tokenizer:
    """The tokenizer for the values `kind` of `data.tokens` and `size` of `data.vocabulary_size`."""
    texts = [utterance.text for utterance in utterances if utterance.text]
    tags = {tag for text in texts for tag in TAG.findall(text)}
    if isinstance(kind, Path):
        return _own_subwords(kind, tags)
    if tags:
        texts = list(filter(None, map(without_tags, texts)))
    if kind == "characters" or not texts:
        return TagTokenizer(()).refit(utterances)
    return SubwordTokenizer(train_subwords(texts, size, kind == "words"), tags)


def _own_subwords(path: Path, tags: Iterable[str]) -> Tokenizer:
    try:
        return SubwordTokenizer(path.read_bytes(), tags)
    except OSError as error:
        problem = f"{path}: {error.strerror}"
    except RuntimeError:
        problem = f"{path} is not a SentencePiece model"
    raise InputError(
        f"data.tokens: {problem}. Name the .model file that spm_train writes, or write "
        "characters or sentencepiece."
    )


class LearnedTokenizer(Tokenizer):
    """Characters, subwords or words, as `data.tokens` says."""

    @classmethod
    def learn(cls, recipe: Recipe, utterances: Sequence[Utterance]) -> Tokenizer:
        keys = recipe.section("data", TokenKeys)
        return learn_tokens(keys.tokens, keys.vocabulary_size, utterances)

    @classmethod
    def load(cls, recipe: Recipe, files: Mapping[str, bytes]) -> Tokenizer:
        symbols = read_table(files[TOKENS])
        if SUBWORDS not in files:
            return TagTokenizer(symbols)
        words = [symbol[1:] for symbol in symbols if symbol.startswith(WORD_START)]
        return SubwordTokenizer(files[SUBWORDS], filter(TAG.fullmatch, words))
