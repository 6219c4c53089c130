"""The JSON file that goes with a Piper voice."""

from pathlib import Path
from typing import Annotated

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from ...errors import InputError

PAD = "_"
START = "^"
END = "$"


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Audio(_Part):
    sample_rate: PositiveInt


class Espeak(_Part):
    voice: str = ""


class Inference(_Part):
    noise_scale: NonNegativeFloat = 0.667
    length_scale: PositiveFloat = 1.0
    noise_w: NonNegativeFloat = 0.8


class PiperConfig(_Part):
    """The keys that Piper needs to speak. Others are ignored."""

    audio: Audio
    espeak: Espeak = Field(default_factory=Espeak)
    inference: Inference = Field(default_factory=Inference)
    phoneme_type: str = "espeak"
    phoneme_id_map: dict[str, Annotated[list[NonNegativeInt], Field(min_length=1, max_length=1)]]
    vowel_clusters: list[list[str]] | None = None  # phonemes that are one symbol together
    num_symbols: PositiveInt = 256
    num_speakers: PositiveInt = 1
    speaker_id_map: dict[str, NonNegativeInt] = {}


def read_config(path: Path) -> PiperConfig:
    cure = "Use the JSON file that came with the voice."
    try:
        config = PiperConfig.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "it is cut off"
        raise InputError(f"{path}: {key}: {first['msg']}. {cure}") from None
    if missing := [symbol for symbol in (PAD, START, END) if symbol not in config.phoneme_id_map]:
        raise InputError(f"{path}: phoneme_id_map has no '{missing[0]}'. {cure}")
    return config
