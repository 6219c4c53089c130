"""The keys of a FastConformer, and the shape that they or a pretrained model give it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from ...audio.augment import SpecAugment
from ...audio.distortion import Distortion
from ...config.rules import OnInitFrom, OnResume
from ...data.frontends.filterbank import Speed
from ...data.settings import DataSettings
from ...data.utterance import Utterance
from ...modules.settings import Kernel, TransformerSettings
from ...schema import Recipe
from ...tokenizers.subwords import TokenKeys
from ..ctc.settings import ctc_length_rule

Head = Literal["ctc", "rnnt", "tdt"]

SECONDS_PER_LABEL = 0.08  # one frame, after subsampling by 8
_TDT_DURATIONS = 5


@dataclass(frozen=True)
class Shape:
    head: Head
    bins: int
    width: int
    heads: int
    layers: int
    feed_forward: int
    kernel: int
    subsampling: int
    planes: int
    predictor_width: int
    predictor_layers: int
    durations: int  # TDT moves by 0, 1, ... frames, in so many ways. Other heads have 0.
    has_second_ctc: bool = False  # beside a transducer, only for training
    has_batch_norm: bool = False
    has_bias: bool = True
    has_convolution_bias: bool = True
    scales_input: bool = False


class TransducerSettings(TransformerSettings):
    head: Head = "rnnt"
    """`tdt` also predicts how many frames to skip, so it decodes in fewer steps."""
    layers: PositiveInt = 16
    """Encoder blocks."""
    feed_forward: PositiveInt = 1024
    """Width inside the feed-forward parts."""
    kernel: Kernel = 9
    """Frames that a block's convolution sees."""
    subsampling: Annotated[Literal[4, 8], OnInitFrom.REFUSE] = 8
    """Feature frames for each output frame."""
    planes: PositiveInt = 256
    """Filters of the subsampling."""
    predictor_width: PositiveInt = 640
    """Size of the LSTM that reads the labels, and of the joint network."""
    predictor_layers: PositiveInt = 1
    """Its layers."""
    ctc_weight: float = Field(0.3, ge=0, lt=1)
    """The share of a second, CTC loss, with which a transducer finds its alignment sooner."""

    def shape(self, bins: int) -> Shape:
        return Shape(
            self.head,
            bins,
            self.width,
            self.heads,
            self.layers,
            self.feed_forward,
            self.kernel,
            self.subsampling,
            self.planes,
            self.predictor_width,
            self.predictor_layers,
            durations=_TDT_DURATIONS if self.head == "tdt" else 0,
            has_second_ctc=self.head != "ctc" and self.ctc_weight > 0,
        )


class AugmentedData(DataSettings):
    speeds: Annotated[tuple[Speed, ...], OnResume.APPLY] = Field((1.0,), min_length=1)
    """Speed perturbation, such as `[0.9, 1.0, 1.1]`: each epoch hears an utterance at one."""
    distortion: Annotated[Distortion | None, OnResume.APPLY] = Distortion()
    """Noise and changes of volume on training features; `null` turns them off."""
    spec_augment: Annotated[SpecAugment | None, OnResume.APPLY] = SpecAugment()
    """Warps and masks on training features; `null` turns them off."""


class TransducerData(TokenKeys, AugmentedData):
    mel_bins: int = Field(80, ge=4, le=128)
    """Filterbank channels."""


def transducer_length_rule(
    recipe: Recipe, utterance: Utterance, symbols: Sequence[str], frames: int
) -> str | None:
    """A transducer may give any number of labels in a frame."""
    is_ctc = recipe.section("model", TransducerSettings).head == "ctc"
    return ctc_length_rule(recipe, utterance, symbols, frames) if is_ctc else None
