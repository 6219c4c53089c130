"""Parakeet's subwords. New characters extend them, and another table may replace them."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...data.utterance import Utterance
from ...errors import InputError, abridge
from ...extras import import_extra
from ...pretrained.settings import PREFIX, PretrainedFormat
from ...schema import Recipe
from ...terminal import log
from ...text.pronunciation import SPACE
from ...tokenizers.subwords import WORD_START, LearnedTokenizer, SubwordTokenizer, learn_tokens
from ...tokenizers.table import BLANK, TOKENS, UNKNOWN, Tokenizer, read_table, write_table
from .architecture import Architecture
from .settings import ParakeetData

TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"

_SPECIAL = re.compile(r"<.+>")
_PAD = "<pad>"


class ParakeetFormat(PretrainedFormat):
    def read_files(self, source: Any) -> dict[str, bytes]:
        """With the table as ours, so that rows can follow their tokens into a new one."""
        files = super().read_files(source)
        return files | {TOKENS: write_table(_pretrained_symbols(files))}


FORMAT = ParakeetFormat(
    "parakeet_tdt", required=(TOKENIZER,), other_types=("parakeet_rnnt", "parakeet_ctc")
)


def _pretrained_symbols(files: Mapping[str, bytes]) -> list[str]:
    architecture = Architecture.read(files)
    try:
        description = json.loads(files[PREFIX + TOKENIZER])
        vocabulary = description["model"]["vocab"]
        if isinstance(vocabulary, list):  # of a unigram model
            vocabulary = {piece: number for number, (piece, _) in enumerate(vocabulary)}
        names = {number: piece for piece, number in vocabulary.items()}
        names |= {token["id"]: token["content"] for token in description["added_tokens"]}
    except (LookupError, TypeError, ValueError, AttributeError):
        raise InputError(
            f"the {TOKENIZER} of model.pretrained has no table of tokens. Download it again."
        ) from None
    names[architecture.blank] = BLANK
    return [names.get(number, f"<unused{number}>") for number in range(architecture.vocab_size)]


class ParakeetTokenizer(Tokenizer):
    """The pretrained model's tokenizer. Its `symbols` may end in characters that are new to it."""

    def __init__(self, symbols: Sequence[str], files: Mapping[str, bytes]) -> None:
        super().__init__(symbols)
        self.blank = self.ids[BLANK]
        self.unknown = self.ids.get(UNKNOWN, 0)
        self.description = json.loads(files[PREFIX + TOKENIZER])
        model = self.description["model"]
        if isinstance(model["vocab"], dict):
            model["vocab"] = {symbol: number for number, symbol in enumerate(symbols)}
        else:
            model["vocab"] += [[symbol, -20.0] for symbol in symbols[len(model["vocab"]) :]]
        # Without the special tokens, so that a transcript which spells one stays plain text.
        plain: dict[str, Any] = {"added_tokens": [], "post_processor": None}
        library = import_extra("tokenizers", "pretrained", "Parakeet")
        try:
            splitter = library.Tokenizer.from_str(json.dumps(self.description | plain))
            self._splitter = splitter.compile() if hasattr(splitter, "compile") else splitter
        except Exception as error:  # The library has no narrower class of errors.
            raise InputError(
                f"the {TOKENIZER} of model.pretrained cannot be read ({error}). Download it again."
            ) from None

    @classmethod
    def from_pretrained(
        cls, recipe: Recipe, files: Mapping[str, bytes], utterances: Sequence[Utterance]
    ) -> Tokenizer:
        data = recipe.section("data", ParakeetData)
        if data.tokens != "auto" and utterances:
            return learn_tokens(data.tokens, data.vocabulary_size, utterances)
        own = cls(read_table(files[TOKENS]), files)
        used = sorted({character for utterance in utterances for character in utterance.text})
        new = [c for c in used if c not in own.ids and own.unknown in own.encode(c)]
        if not new:
            return own
        log.info("Adding %d characters to the model's tokens: %s.", len(new), abridge(new, 20))
        return cls([*own.symbols, *new], files)

    @classmethod
    def load(cls, recipe: Recipe, files: Mapping[str, bytes]) -> Tokenizer:
        if recipe.section("data", ParakeetData).tokens != "auto":
            return LearnedTokenizer.load(recipe, files)
        return cls(read_table(files[TOKENS]), files)

    def refit(self, utterances: Sequence[Utterance]) -> Tokenizer:
        return self

    def encode(self, text: str) -> list[int]:
        ids = self._splitter.encode(text).ids
        return [self.unknown if token == self.blank else token for token in ids]

    def split(self, text: str) -> list[str]:
        return [self.symbols[token] for token in self.encode(text)]

    def spelling(self, token: int) -> str:
        symbol = self.symbols[token]
        return "" if _SPECIAL.fullmatch(symbol) else symbol.replace(WORD_START, " ")


def padding_token(tokenizer: Tokenizer, is_ctc: bool) -> int:
    """What transformers fills up texts with. For CTC, that is the blank."""
    if is_ctc:
        return tokenizer.blank
    return tokenizer.ids.get(_PAD, tokenizer.ids.get("<eos>", tokenizer.blank))


def transformers_files(tokenizer: Tokenizer, is_ctc: bool) -> dict[str, Any]:
    """The content of the JSON files from which transformers builds a tokenizer of this table."""
    if isinstance(tokenizer, ParakeetTokenizer):
        description = tokenizer.description
    else:
        description = _unigram_description(tokenizer)
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    special = [
        {"id": number, "content": symbol, "special": True, **flags}
        for number, symbol in enumerate(tokenizer.symbols)
        if _SPECIAL.fullmatch(symbol) and symbol != SPACE
    ]
    config = {
        "tokenizer_class": "ParakeetTokenizer",
        "processor_class": "ParakeetProcessor",
        "clean_up_tokenization_spaces": False,
        "unk_token": tokenizer.symbols[tokenizer.unknown],
        "pad_token": tokenizer.symbols[padding_token(tokenizer, is_ctc)],
    }
    return {TOKENIZER: description | {"added_tokens": special}, TOKENIZER_CONFIG: config}


def _unigram_description(tokenizer: Tokenizer) -> dict[str, Any]:
    """It spells as `tokenizer` does. It also splits alike, unless that is a BPE model."""
    scores = tokenizer.scores() if isinstance(tokenizer, SubwordTokenizer) else {}
    pieces = [WORD_START if symbol == SPACE else symbol for symbol in tokenizer.symbols]
    spaces = {
        "type": "Metaspace",
        "replacement": WORD_START,
        "prepend_scheme": "always" if scores else "never",
    }
    vocabulary = [[piece, scores.get(piece, -20.0)] for piece in pieces]
    return {
        "version": "1.0",
        "pre_tokenizer": spaces,
        "decoder": spaces,
        "model": {"type": "Unigram", "unk_id": tokenizer.unknown, "vocab": vocabulary},
    }
