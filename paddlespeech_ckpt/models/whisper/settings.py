"""Whisper's keys, and which utterances it can learn from."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt, field_validator

from ...audio.augment import SpecAugment
from ...config.rules import OnResume
from ...config.section import CheckedSection
from ...data.frontends.filterbank import Speed
from ...data.settings import DataSettings
from ...data.utterance import Utterance
from ...decoding.settings import HotwordKeys
from ...modules.settings import Dropout
from ...pretrained.settings import PretrainedFormat, PretrainedKeys
from ...schema import Recipe
from .architecture import FRAMES_PER_SECOND, MAX_TEXT_TOKENS, SAMPLE_RATE, WINDOW_SECONDS

TOKENIZER = "tokenizer.json"
GENERATION = "generation_config.json"
# Without tokenizer.json, these describe the tokenizer.
VOCABULARY = "vocab.json"
MERGES = "merges.txt"
ADDED_TOKENS = "added_tokens.json"
TOKENIZER_CONFIG = "tokenizer_config.json"

# The files that are not read are kept to be exported, for programs that need them.
WHISPER_FORMAT = PretrainedFormat(
    "whisper",
    optional=(
        TOKENIZER,
        GENERATION,
        VOCABULARY,
        MERGES,
        ADDED_TOKENS,
        TOKENIZER_CONFIG,
        "special_tokens_map.json",
        "normalizer.json",
    ),
)


class LanguageKey(CheckedSection):
    @field_validator("language", mode="before", check_fields=False)
    @classmethod
    def _norwegian(cls, value: object) -> object:
        return "no" if value is False else value  # YAML 1.1 reads a bare `no` as false.


class WhisperSettings(PretrainedKeys, LanguageKey):
    name: str = "whisper"
    language: str | None = None
    """The language of all utterances, such as `es`. Default: each one's own, else detected."""
    keep_task: bool = True
    """Follow the task and the language in the pretrained model's `generation_config.json`."""
    window: Literal["short", "full"] = "short"
    """`short` is the clip and one second of silence. `full` pads each clip to 30 s."""
    dropout: Dropout = 0
    """On the output of each attention and feed-forward layer."""


class WhisperData(DataSettings, CheckedSection):
    speeds: Annotated[tuple[Speed, ...], OnResume.APPLY] = Field((1.0,), min_length=1)
    """Speed perturbation, such as `[0.9, 1.0, 1.1]`: each epoch hears an utterance at one."""
    spec_augment: Annotated[SpecAugment | None, OnResume.APPLY] = SpecAugment()
    """Warps and masks on training features; `null` turns them off."""
    joined_share: Annotated[float, OnResume.APPLY] = Field(0.5, ge=0, le=1)
    """The share of training batches whose clips are joined into windows of 30 s."""

    def check(self, recipe: Recipe) -> None:
        if self.sample_rate != SAMPLE_RATE:
            problem = f"Whisper takes {SAMPLE_RATE} Hz. Remove the key: audio is resampled to that."
            raise recipe.error("data.sample_rate", problem)


class WhisperDecodeSettings(HotwordKeys, LanguageKey):
    segment_seconds: float = Field(WINDOW_SECONDS, ge=1, le=WINDOW_SECONDS)
    """A longer recording is cut at its pauses into pieces of at most this length."""
    method: Literal["greedy", "beam"] = "greedy"
    """Validation during training is always greedy."""
    beam_size: PositiveInt = Field(5, le=64)
    """Hypotheses kept by the beam search."""
    batch_size: PositiveInt = 16
    """The most windows that are decoded together. A device that lacks the memory takes fewer."""
    language: str | None = None
    """The language to transcribe in; `detect` for each recording, or `mixed` for each piece."""
    prompt: str | None = None
    """A text that the model reads before each piece, and whose spelling and style it follows."""
    hotword_bonus: NonNegativeFloat = 3.0
    """Added to the score of a hotword's first token, and twice to each further one."""
    window: Literal["auto", "short", "full"] = "auto"
    """`auto` is `full` for an untuned model, and `model.window` after fine-tuning."""
    loop_guard: bool = True
    """Decode a window again if its text repeats itself, does not end, or seems to skip speech."""
    silence_guard: bool = True
    """Give no text where the detector finds no speech, or the model finds none and is unsure."""


def whisper_length_rule(
    recipe: Recipe, utterance: Utterance, symbols: Sequence[str], frames: int
) -> str | None:
    """A clip has to fit into the encoder's window, and its text into the decoder's."""
    # The last two frames hold only the tail of the final samples.
    seconds = (frames - 2) / FRAMES_PER_SECOND
    if seconds > WINDOW_SECONDS:
        return f"too long: {seconds:.2f} s, and Whisper's window is {WINDOW_SECONDS} s"
    if len(symbols) > MAX_TEXT_TOKENS:
        return f"text too long: {len(symbols)} tokens, and Whisper takes {MAX_TEXT_TOKENS}"
    return None
