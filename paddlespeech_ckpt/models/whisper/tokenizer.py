"""Whisper's byte-level BPE, and the special tokens that prompt its decoder."""

import copy
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, StrictInt, ValidationError

from ...data.splits import sources_of
from ...data.utterance import Utterance
from ...errors import InputError, abridge
from ...extras import import_extra
from ...pretrained.settings import PREFIX
from ...schema import Recipe
from ...terminal import log
from ...text.languages import base_language
from ...tokenizers.table import LANGUAGES, Tokenizer, read_table, write_table
from .architecture import MAX_PROMPT_TOKENS, WINDOW_FRAMES, Architecture
from .settings import GENERATION, TOKENIZER, WhisperDecodeSettings, WhisperSettings
from .tokenizer_files import tokenizer_description, tokenizer_source

DETECT = "detect"
MIXED = "mixed"

_TIMESTAMPS = WINDOW_FRAMES // 2 + 1  # the last tokens, for 0.00, 0.02, ... and 30.00 s
_LANGUAGE_TOKEN = re.compile(r"<\|([a-z]{2,3})\|>")
_ENGLISH_ONLY_TOKENS = 51864  # Those models have the language tokens, but never saw them.
_USUAL_CODES = {"jv": "jw", "nb": "no", "fil": "tl"}  # where Whisper's code is another


class _Generation(BaseModel):
    """The keys of generation_config.json that decoding reads."""

    model_config = ConfigDict(defer_build=True)

    suppress_tokens: list[StrictInt] | None = None
    begin_suppress_tokens: list[StrictInt] | None = None
    alignment_heads: list[tuple[StrictInt, StrictInt]] | None = None
    language: str | None = None
    task: Literal["transcribe", "translate"] | None = None
    forced_decoder_ids: list[tuple[StrictInt, StrictInt | None]] | None = None  # an older form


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

    def __init__(self, files: Mapping[str, bytes], keeps_task: bool = True) -> None:
        library = import_extra("tokenizers", "pretrained", "Whisper")
        self.generation = _read_generation(files)
        source = tokenizer_source(files)
        try:
            description = tokenizer_description(files)
            special = {token["content"]: token["id"] for token in description["added_tokens"]}
            ids = description["model"]["vocab"] | special
            names = {int(number): symbol for symbol, number in ids.items()}
            self.end = special["<|endoftext|>"]
            self.start = special["<|startoftranscript|>"]
            self._before_prompt = special["<|startofprev|>"]
            tasks = {name: special[f"<|{name}|>"] for name in ("transcribe", "translate")}
            self.no_timestamps = special["<|notimestamps|>"]
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"the {source} of model.pretrained is not Whisper's: it lacks {error}. Copy "
                f"{TOKENIZER} from the model that this one was tuned from."
            ) from None
        self.no_speech = self.no_timestamps - 1  # Its name differs between the sizes.
        size = Architecture.read(files).vocab_size
        super().__init__([names.get(number, f"<|{number}|>") for number in range(size)])
        is_multilingual = self.generation.get("is_multilingual", size != _ENGLISH_ONLY_TOKENS)
        matches = map(_LANGUAGE_TOKEN.fullmatch, special if is_multilingual else ())
        self.languages = {match[1]: special[match[0]] for match in matches if match}
        self.has_timestamps = size >= self.no_timestamps + 1 + _TIMESTAMPS
        asked = self.generation if keeps_task else {}
        forced: dict[int, Any] = dict(asked.get("forced_decoder_ids") or ())
        is_translating = forced.get(2) == tasks["translate"]
        self.task = asked.get("task") or ("translate" if is_translating else "transcribe")
        self._task = tasks[self.task]
        own = self.language_token(asked.get("language") or names.get(forced.get(1, -1)))
        # Those of the training data, else that of the pretrained model. Empty if unknown.
        self.tuned_languages = [own] if own else []
        if LANGUAGES in files:
            self.tuned_languages = [self.languages[code] for code in read_table(files[LANGUAGES])]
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
                f"the {source} of model.pretrained cannot be read ({error}). Download it again."
            ) from None

    @classmethod
    def load(cls, recipe: Recipe, files: Mapping[str, bytes]) -> "WhisperTokenizer":
        settings = recipe.section("model", WhisperSettings)
        tokenizer = cls(files, settings.keep_task)
        tokenizer._check(recipe, "model.language", settings.language)
        language = recipe.section("decode", WhisperDecodeSettings).language
        if language not in (DETECT, MIXED):
            tokenizer._check(recipe, "decode.language", language)
        return tokenizer

    @classmethod
    def from_pretrained(
        cls, recipe: Recipe, files: Mapping[str, bytes], utterances: Sequence[Utterance]
    ) -> "WhisperTokenizer":
        tokenizer = cls.load(recipe, files)
        fixed = recipe.section("model", WhisperSettings).language
        if tokenizer.languages and fixed:
            tokenizer._refuse_other_languages(recipe)
        elif tokenizer.languages:
            unknown = [u for u in utterances if tokenizer.language_token(u.language) is None]
            if unknown:
                own = [tokenizer.code_of(token) for token in tokenizer.tuned_languages]
                log.warning(
                    "%d training utterances, the first at %s, name no language that Whisper "
                    "knows, so %s. It is safer to set model.language to their language, or to a "
                    "related one.",
                    len(unknown),
                    unknown[0].place,
                    f"they get the pretrained model's, {own[0]}" if own else "it is detected",
                )
        return tokenizer

    def _refuse_other_languages(self, recipe: Recipe) -> None:
        """`model.language` would override the language that the recipe gives a source."""
        fixed = self.language_token(recipe.section("model", WhisperSettings).language)
        for split in ("train", "dev", "test"):
            for name, entry in sources_of(recipe.data, split):
                if self.language_token(entry.language) not in (None, fixed):
                    problem = (
                        f"it applies to all sources, but {name} has the language "
                        f"{entry.language}. Set it to null, and give each source its language."
                    )
                    raise recipe.error("model.language", problem)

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
        """The token for `es`, `zh-CN`, `Spanish` or the like, or None if the model has none."""
        return self.languages.get(_code_of(language)) if language else None

    def code_of(self, language_token: int) -> str:
        return self.symbols[language_token].strip("<|>") if self.languages else "en"

    def prompt(self, language_token: int) -> list[int]:
        """The tokens before the text. An English-only model is told no language."""
        if not self.languages:
            return [self.start, self.no_timestamps]
        return [self.start, language_token, self._task, self.no_timestamps]

    def earlier_text(self, text: str | None) -> list[int]:
        """The tokens that come before the prompt to say what was said before."""
        return [self._before_prompt, *self.encode(text)[-MAX_PROMPT_TOKENS:]] if text else []

    def timestamp(self, frame: int) -> int:
        """The token for a time in a window."""
        return self.no_timestamps + 1 + frame // 2

    def refit(self, utterances: Sequence[Utterance]) -> Tokenizer:
        """The table stays, but the model keeps the languages if all `utterances` have one."""
        names = {utterance.language for utterance in utterances}
        tokens = {self.language_token(name) for name in names}
        known = sorted(token for token in tokens if token)
        if len(known) < len(tokens) and not self.tuned_languages:
            return self
        fitted = copy.copy(self)
        for_unnamed = self.tuned_languages if len(known) < len(tokens) else []
        fitted.tuned_languages = sorted({*known, *for_unnamed})
        return fitted

    def files(self) -> dict[str, bytes]:
        """The table is among the pretrained model's files."""
        codes = [self.code_of(token) for token in self.tuned_languages]
        return {LANGUAGES: write_table(codes)} if codes else {}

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
    code = base_language(language.strip("<|>"))  # A model's settings may name the token.
    return _USUAL_CODES.get(code, code)
