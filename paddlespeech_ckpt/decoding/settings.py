"""The keys under `decode:`, and the files that a bundle holds for them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from ..config.section import CheckedSection, Section
from ..files import read_lines
from ..schema import Recipe
from ..text.normal_form import UnicodeForm
from ..text.scoring import words
from . import lm_files, ngram

LISTS = {"words": "words.txt", "hotwords": "hotwords.txt"}
SOURCES = "decoding.json"  # Records the settings that the stored files were made from.


class SegmentKeys(Section):
    """The `decode:` keys that every recogniser has."""

    segment_seconds: float = Field(20, ge=1, le=600)
    """A longer recording is cut at its pauses into pieces of at most this length."""
    silence_guard: bool = True
    """Give no text where the speech detector finds no speech."""

    def decoding_files(self, texts: Sequence[str], form: UnicodeForm) -> dict[str, bytes]:
        """What a bundle holds for decoding, such as a language model of the training `texts`."""
        return {}


class HotwordKeys(SegmentKeys):
    """The keys of a recogniser that takes hotwords, and how its lists get into a bundle."""

    hotwords: tuple[str, ...] | Path | None = None
    """Words or phrases to favour: a list, or a file with one on each line."""

    def decoding_files(self, texts: Sequence[str], form: UnicodeForm) -> dict[str, bytes]:
        sources = {key: source for key in ("lm", *LISTS) if (source := self.source_of(key))}
        files = {SOURCES: json.dumps(sources).encode()} if sources else {}
        for key in sources:
            files |= self.files_of(key, texts, form)
        return files

    def files_of(self, key: str, texts: Sequence[str], form: UnicodeForm) -> dict[str, bytes]:
        """Return the files for one `key`, from the file that it names or the training `texts`."""
        return {LISTS[key]: "".join(read_lines(getattr(self, key))).encode()}

    def source_of(self, key: str) -> str | None:
        """Where the file for `key` comes from, in a form that can be stored. None without one."""
        value = getattr(self, key, None)
        return str(value) if isinstance(value, str | Path) else None


class DecodeSettings(HotwordKeys, CheckedSection):
    method: Literal["auto", "greedy", "beam", "rescore"] = "auto"
    """`auto` is `beam` with a word list, a language model or hotwords, and `greedy` without."""
    beam_size: PositiveInt = 16
    """Hypotheses kept by the search."""
    words: Literal["train"] | Path | None = None
    """The only words allowed: a file with one on each line, or `train` for the training text's."""
    lm: Literal["train"] | Path | None = None
    """A word n-gram model: an ARPA file, gzipped or not, or `train` for the training text's."""
    lm_order: int = Field(3, ge=1, le=6)
    """The order of an estimated model."""
    lm_weight: NonNegativeFloat = 0.5
    """Weight of the model's log probability."""
    word_bonus: float = 0.0
    """Added for each word, to offset the language model's preference for short texts."""
    unknown_weight: NonNegativeFloat = 2.0
    """An unknown word of average length costs this many times the model's rarest word."""
    hotword_bonus: NonNegativeFloat = 1.0
    """Added for each letter of a hotword."""
    attention_weight: float = Field(0.5, ge=0, le=1)
    """The decoder's share of the acoustic score in rescoring; CTC has the rest."""

    def check(self, recipe: Recipe) -> None:
        if self.method == "rescore":
            raise recipe.error(
                "decode.method", "only a Conformer has a decoder to rescore. Use beam."
            )

    def files_of(self, key: str, texts: Sequence[str], form: UnicodeForm) -> dict[str, bytes]:
        source = getattr(self, key)
        if key == "lm" and source == "train":
            return {lm_files.ARPA: ngram.estimate(map(words, texts), self.lm_order).encode()}
        if key == "lm":
            return lm_files.files_of(source, form)
        if source == "train":
            vocabulary = sorted({word for text in texts for word in words(text)})
            return {LISTS[key]: "".join(f"{word}\n" for word in vocabulary).encode()}
        return super().files_of(key, texts, form)

    @property
    def is_greedy(self) -> bool:
        needs_beam = self.words or self.lm or self.hotwords
        return self.method == "greedy" or (self.method == "auto" and not needs_beam)

    def source_of(self, key: str) -> str | None:
        if key == "lm" and self.lm == "train":
            return f"train, order {self.lm_order}"
        return super().source_of(key)


class RescoringDecodeSettings(DecodeSettings):
    """For a model that has an attention decoder."""

    def check(self, recipe: Recipe) -> None:
        """Every method can be used."""
