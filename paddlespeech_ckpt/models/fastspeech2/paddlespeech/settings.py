"""The keys that only PaddleSpeech's network has. The defaults are those of its CSMSC voice."""

from typing import Literal

from pydantic import PositiveInt

from ....config.section import Section
from ....modules.settings import Dropout, Kernel


class Convolutions(Section):
    layers: PositiveInt = 2
    width: PositiveInt = 256
    kernel: Kernel = 3
    dropout: Dropout = 0.5


class VarianceSettings(Convolutions):
    embedding_kernel: Kernel = 1
    embedding_dropout: Dropout = 0.0
    stop_gradient: bool = False  # whether the predictor's loss is kept from the encoder


class PaddleSpeechLayers(Section):
    decoder_feed_forward: PositiveInt | None = None  # if it differs from `model.feed_forward`
    duration: Convolutions = Convolutions(dropout=0.1)
    pitch: VarianceSettings = VarianceSettings(layers=5, kernel=5, stop_gradient=True)
    energy: VarianceSettings = VarianceSettings()
    postnet: Convolutions = Convolutions(layers=5, kernel=5)
    speaker_width: PositiveInt | None = None  # None for a voice that had a single speaker
    speaker_mode: Literal["add", "concat"] = "add"
