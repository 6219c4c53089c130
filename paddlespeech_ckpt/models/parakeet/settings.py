"""Parakeet's keys, its files, and its frontend. Its shape comes with the pretrained model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import PositiveInt

from ...assets import Assets
from ...config.section import CheckedSection
from ...modules.settings import Dropout
from ...pretrained.settings import PretrainedKeys
from ...schema import Recipe
from ...tasks.spec import LengthRule, any_length
from ..ctc.settings import ctc_length_rule
from ..transducer.frontend import NemoFrontend
from ..transducer.settings import AugmentedData
from .architecture import SAMPLE_RATE, SUBSAMPLING, Architecture


class ParakeetSettings(PretrainedKeys):
    name: str = "parakeet"
    dropout: Dropout = 0
    """On the output of each attention, convolution and feed-forward layer, and in the predictor."""

    subsampling: ClassVar[int] = SUBSAMPLING


class ParakeetData(AugmentedData, CheckedSection):
    tokens: Literal["auto", "sentencepiece", "characters"] | Path = "auto"
    """`auto` is the model's own table, with the text's new characters. The others replace it."""
    vocabulary_size: PositiveInt = 1024
    """The most pieces to learn, for `sentencepiece`."""

    def check(self, recipe: Recipe) -> None:
        if self.sample_rate != SAMPLE_RATE:
            problem = f"Parakeet takes {SAMPLE_RATE} Hz. Remove the key: audio is resampled to it."
            raise recipe.error("data.sample_rate", problem)


class ParakeetFrontend(NemoFrontend):
    @classmethod
    def load(cls, data: Any, files: Mapping[str, bytes]) -> NemoFrontend:
        return cls(data, Architecture.read(files).shape.bins)


def length_rule_of(assets: Assets) -> LengthRule:
    is_ctc = Architecture.read(assets.pretrained_files).head == "ctc"
    return ctc_length_rule if is_ctc else any_length
