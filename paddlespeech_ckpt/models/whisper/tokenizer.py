"""Whisper's byte-level BPE, and the special tokens that prompt its decoder."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, StrictInt, ValidationError

from ...data.utterance import Utterance
from ...errors import InputError, abridge
from ...extras import import_extra
from ...pretrained.settings import PREFIX
from ...schema import Recipe
from ...terminal import log
from ...tokenizers.table import Tokenizer
from .architecture import Architecture
from .settings import GENERATION, TOKENIZER, WhisperDecodeSettings, WhisperSettings

DETECT = "detect"
TIMESTAMPS_NOTE = "TIMESTAMPS.txt"

_NOTE = """\
This Whisper model was fine-tuned without timestamp tokens, so they are no longer reliable. Do not
ask another program for them (return_timestamps in transformers), and cut a recording of more than
30 seconds into pieces first.

paddlespeech-ckpt does not use those tokens. It cuts long recordings at their pauses, and takes the
times of words from the decoder's attention, which still works after fine-tuning.
"""
_LANGUAGE_TOKEN = re.compile(r"<\|([a-z]{2,3})\|>")
_ENGLISH_ONLY_TOKENS = 51864  # Those models have the language tokens, but never saw them.
_USUAL_CODES = {"jv": "jw", "nb": "no", "fil": "tl", "cmn": "zh"}  # where Whisper's code is another


class _Generation(BaseModel):
    """The keys of generation_config.json that decoding reads."""

    model_config = ConfigDict(defer_build=True)

    suppress_tokens: list[StrictInt] | None = None
    begin_suppress_tokens: list[StrictInt] | None = None
    alignment_heads: list[tuple[StrictInt, StrictInt]] | None = None


def _read_generation(files: Mapping[str, bytes]) -> dict[str, Any]:
    keys = json.loads(files.get(PREFIX + GENERATION, b"{}"))
    try:
        _Generation.model_validate(keys)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"the {GENERATION} of model.pretrained is not Whisper's "
            f"({'.'.join(map(str, first['loc']))}: {first['msg']}). Download it again."
        ) from None
    return keys


class WhisperTokenizer(Tokenizer):
    """The table is the pretrained model's. It can spell any text, so it never changes."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        library = import_extra("tokenizers", "pretrained", "Whisper")
        self.generation = _read_generation(files)
        try:
            description = json.loads(files[PREFIX + TOKENIZER])
            special = {token["content"]: token["id"] for token in description["added_tokens"]}
            ids = description["model"]["vocab"] | special
            names = {int(number): symbol for symbol, number in ids.items()}
            self.end = special["<|endoftext|>"]
            self.start = special["<|startoftranscript|>"]
            self._transcribe = special["<|transcribe|>"]
            self._no_timestamps = special["<|notimestamps|>"]
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"the {TOKENIZER} of model.pretrained is not Whisper's: it lacks {error}. Copy "
                "that file from the model that this one was tuned from."
            ) from None
        self.no_speech = self._no_timestamps - 1  # Its name differs between the sizes.
        size = Architecture.read(files).vocab_size
        super().__init__([names.get(number, f"<|{number}|>") for number in range(size)])
        is_multilingual = self.generation.get("is_multilingual", size != _ENGLISH_ONLY_TOKENS)
        matches = map(_LANGUAGE_TOKEN.fullmatch, special if is_multilingual else ())
        self.languages = {match[1]: special[match[0]] for match in matches if match}
        # Without the special tokens, so that a transcript which spells one stays plain text.
        plain: dict[str, Any] = {
            "added_tokens": [],
            "post_processor": None,
            "padding": None,
            "truncation": None,
        }
        try:
            bpe = library.Tokenizer.from_str(json.dumps(description | plain))
            self._bpe = bpe.compile() if hasattr(bpe, "compile") else bpe  # needed from version 1.0
        except Exception as error:  # The library has no narrower class of errors.
            raise InputError(
                f"the {TOKENIZER} of model.pretrained cannot be read ({error}). Download it again."
            ) from None

    @classmethod
    def load(cls, recipe: Recipe, files: Mapping[str, bytes]) -> "WhisperTokenizer":
        tokenizer = cls(files)
        tokenizer._check(
            recipe, "model.language", recipe.section("model", WhisperSettings).language
        )
        language = recipe.section("decode", WhisperDecodeSettings).language
        if language != DETECT:
            tokenizer._check(recipe, "decode.language", language)
        return tokenizer

    @classmethod
    def from_pretrained(
        cls, recipe: Recipe, files: Mapping[str, bytes], utterances: Sequence[Utterance]
    ) -> "WhisperTokenizer":
        tokenizer = cls.load(recipe, files)
        if tokenizer.languages and not recipe.section("model", WhisperSettings).language:
            unknown = [u for u in utterances if tokenizer.language_token(u.language) is None]
            if unknown:
                log.warning(
                    "%d training utterances, the first at %s, name no language that Whisper "
                    "knows, so it is detected for each. It is safer to set model.language to "
                    "their language, or to a related one.",
                    len(unknown),
                    unknown[0].place,
                )
        return tokenizer

    def _check(self, recipe: Recipe, key: str, language: str | None) -> None:
        if not language or self.language_token(language) is not None:
            return
        if self.languages:
            codes = abridge(sorted(self.languages), len(self.languages))
            problem = f"Whisper has no language '{language}'. Choose the nearest of: {codes}."
            raise recipe.error(key, problem)
        if _code_of(language) != "en":
            problem = "this model knows only English. Name one without '.en' in model.pretrained."
            raise recipe.error(key, problem)

    def language_token(self, language: str | None) -> int | None:
        """The token for a code such as `es` or `zh-CN`, or None if the model has none."""
        return self.languages.get(_code_of(language)) if language else None

    def prompt(self, language_token: int) -> list[int]:
        """The tokens before the text. An English-only model is told no language."""
        if not self.languages:
            return [self.start, self._no_timestamps]
        return [self.start, language_token, self._transcribe, self._no_timestamps]

    def refit(self, utterances: Sequence[Utterance]) -> Tokenizer:
        return self

    def files(self) -> dict[str, bytes]:
        """The table is among the pretrained model's files, so only a note is added."""
        return {TIMESTAMPS_NOTE: _NOTE.encode()}

    def encode(self, text: str) -> list[int]:
        # Whisper was trained with a space before the first word.
        return list(self._bpe.encode(f" {text}").ids) if text else []

    def split(self, text: str) -> list[str]:
        return [self.symbols[token] for token in self.encode(text)]

    def spell(self, tokens: Iterable[int]) -> str:
        """The exact text of the tokens. A character that lacks some of its bytes is U+FFFD."""
        return self._bpe.decode([token for token in tokens if token < self.end])

    def spelling(self, token: int) -> str:
        return self.spell([token])

    def decode(self, tokens: Iterable[int]) -> str:
        return " ".join(self.spell(tokens).split())


def _code_of(language: str) -> str:
    code = re.split("[-_]", language.lower())[0]
    return _USUAL_CODES.get(code, code)
