from typing import Annotated

from pydantic import Field, PositiveInt

from ...config.rules import OnInitFrom
from ...modules.settings import Kernel, TransformerSettings
from ..ctc.settings import Subsampling


class JointSettings(TransformerSettings):
    """The keys of any Conformer encoder that has a CTC output and an attention decoder."""

    layers: PositiveInt = 12
    """Encoder blocks."""
    decoder_layers: PositiveInt = 6
    """Decoder blocks."""
    feed_forward: PositiveInt = 2048
    """Width inside the feed-forward parts."""
    kernel: Kernel = 15
    """Frames that a block's convolution sees."""
    ctc_weight: float = Field(0.3, gt=0, lt=1)
    """CTC's share of the loss; the decoder has the rest."""
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    """The share of the decoder's target that is spread over all tokens."""


class ConformerSettings(JointSettings):
    subsampling: Subsampling = 4
    """Feature frames for each output frame."""
    planes: PositiveInt | None = None
    """Subsample with so many 2-D filters over time and frequency; `null` is over time alone."""
    intermediate_ctc: Annotated[float, OnInitFrom.WARN] = Field(0, ge=0, lt=1)
    """The middle block's share of the CTC loss. Above 0, the later blocks also read its tokens."""
