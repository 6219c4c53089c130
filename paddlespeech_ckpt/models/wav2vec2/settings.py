"""The keys of wav2vec2. Its shape is not among them: that comes with the pretrained model."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from ...config.rules import OnResume
from ...config.section import Section
from ...data.frontends.filterbank import Speed
from ...data.settings import DataSettings
from ...modules.settings import Dropout
from ...pretrained.settings import PretrainedKeys


class Wav2Vec2Settings(PretrainedKeys):
    name: str = "wav2vec2"
    dropout: Dropout = 0.1
    """Dropout after the projection, on each block's outputs, and before the output layer."""
    train_feature_encoder: bool = False
    """Also train the convolutions over the waveform. That is slower, and needs much data."""


class TimeMasks(Section):
    share: float = Field(0.05, ge=0, le=1)
    """The total length of an utterance's masks, as a share of its frames. Masks may overlap."""
    frames: PositiveInt = 10
    """The length of each mask, in frames of 20 ms."""


class Wav2Vec2Data(DataSettings):
    tokens: Literal["auto", "pretrained", "characters"] = "auto"
    """The model's own tokens, or the training text's. `auto` keeps its own if they suffice."""
    speeds: Annotated[tuple[Speed, ...], OnResume.APPLY] = Field((1.0,), min_length=1)
    """Speed perturbation, such as `[0.9, 1.0, 1.1]`: each epoch hears an utterance at one."""
    time_masks: Annotated[TimeMasks | None, OnResume.APPLY] = TimeMasks()
    """Stretches of frames that a learned vector replaces in training; `null` turns them off."""
