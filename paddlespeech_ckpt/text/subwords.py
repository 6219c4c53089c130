"""SentencePiece tokens."""

import io
from collections.abc import Iterable

import sentencepiece

from ..errors import InputError
from .tokens import Tokens

_WORD_START = "\u2581"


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


class Subwords(Tokens):
    def __init__(self, model: bytes) -> None:
        self.model = model
        self._splitter = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.table = self.table_of(map(self._splitter.id_to_piece, range(len(self._splitter))))
        super().__init__(self.symbols_in(self.table))

    def split(self, text: str) -> list[str]:
        return self._splitter.encode(text, out_type=str)

    def spelling(self, token: int) -> str:
        return super().spelling(token).replace(_WORD_START, " ")
