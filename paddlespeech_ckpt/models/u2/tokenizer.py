"""U2's tokens: learned from the training text, or PaddleSpeech's table with what the text adds."""

from collections.abc import Mapping, Sequence

import sentencepiece

from ...data.utterance import Utterance
from ...errors import abridge
from ...pretrained.settings import PREFIX
from ...schema import Recipe
from ...terminal import log
from ...text.pronunciation import characters_and_tags
from ...tokenizers.subwords import LearnedTokenizer
from ...tokenizers.table import TOKENS, Tokenizer, read_table, without_reserved
from .settings import U2Data

UNITS = PREFIX + "units.txt"  # the value of `data.tokens` that describes the pretrained table
PIECES = PREFIX + "subwords.model"
WORD_START = "\u2581"


class PaddleSpeechTokenizer(Tokenizer):
    """A table in PaddleSpeech's order. `files` say how a text is split into its symbols."""

    def __init__(self, symbols: Sequence[str], files: Mapping[str, bytes]) -> None:
        super().__init__(symbols)
        self.unknown = self.ids.get("<unk>", self.unknown)
        self._units = files[UNITS].decode()
        if self._units == "sentencepiece":
            self._splitter = sentencepiece.SentencePieceProcessor(model_proto=files[PIECES])

    def refit(self, utterances: Sequence[Utterance]) -> Tokenizer:
        return self

    def split(self, text: str) -> list[str]:
        if self._units == "characters":
            return without_reserved(characters_and_tags(text))
        if self._units == "words":
            return [word_symbol(word) for word in without_reserved(text.split())]
        # SentencePiece joins a run of characters that it does not know into one piece.
        pieces = self._splitter.encode(text, out_type=str)
        return [symbol for piece in pieces for symbol in ([piece] if piece in self.ids else piece)]

    def spelling(self, token: int) -> str:
        return super().spelling(token).replace(WORD_START, " ")


def word_symbol(word: str) -> str:
    """A word as SentencePiece writes it, so that words are decoded with spaces between them."""
    return word if word in ("<blank>", "<unk>", "<eos>") else WORD_START + word


class U2Tokenizer(LearnedTokenizer):
    """Keeps the pretrained table, unless `data.tokens` asks for another kind of token."""

    @classmethod
    def from_pretrained(
        cls, recipe: Recipe, files: Mapping[str, bytes], utterances: Sequence[Utterance]
    ) -> Tokenizer:
        if not _keeps_table(recipe, files):
            if not utterances:
                problem = f"the model has {files[UNITS].decode()}. Only training can change that."
                raise recipe.error("data.tokens", problem)
            return cls.learn(recipe, utterances)
        own = PaddleSpeechTokenizer(read_table(files[TOKENS]), files)
        new = sorted({s for u in utterances for s in own.symbols_of(u)} - own.ids.keys())
        if not (new and recipe.section("data", U2Data).extend_tokens):
            return own
        log.info("Adding %d tokens to the model's %d: %s.", len(new), len(own), abridge(new, 20))
        *first, end = own.symbols  # The decoder takes the last token for the end of a text.
        return PaddleSpeechTokenizer([*first, *new, end], files)

    @classmethod
    def load(cls, recipe: Recipe, files: Mapping[str, bytes]) -> Tokenizer:
        if _keeps_table(recipe, files):
            return PaddleSpeechTokenizer(read_table(files[TOKENS]), files)
        return super().load(recipe, files)


def _keeps_table(recipe: Recipe, files: Mapping[str, bytes]) -> bool:
    return files.get(UNITS, b"").decode() == recipe.section("data", U2Data).tokens
