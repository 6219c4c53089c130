"""The keys of U2, and its length rule."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from ...config.rules import OnInitFrom, OnResume
from ...data.utterance import Utterance
from ...decoding.settings import DecodeSettings
from ...modules.settings import Kernel
from ...pretrained.settings import PaddleSpeechKeys
from ...schema import Recipe
from ...tasks.asr import CtcData
from ..conformer.settings import JointSettings
from ..ctc.settings import ctc_length_rule

SUBSAMPLING = 4  # feature frames for each output frame
RECEPTIVE_FIELD = 7  # feature frames that one output frame is made from
_STREAM_CHUNK_SIZE = 16
_STREAM_LEFT_CHUNKS = 4


class U2Settings(JointSettings, PaddleSpeechKeys):
    subsampling: ClassVar[int] = SUBSAMPLING

    planes: PositiveInt | None = None
    """Filters of the two subsampling convolutions. Default: `width`, as in PaddleSpeech."""
    kernel: Kernel = Field(15, ge=3)
    """Frames that a block's convolution sees."""
    ctc_weight: float = Field(0.3, ge=0, le=1)
    """CTC's share of the loss; the decoder has the rest."""
    conv_norm: Literal["batch_norm", "layer_norm"] = "batch_norm"
    """The normalisation inside a block's convolution module."""
    causal: Annotated[bool, OnInitFrom.WARN] = False
    """The convolutions see no later frames. Streaming needs this and `dynamic_chunks`."""
    dynamic_chunks: Annotated[bool, OnResume.APPLY] = False
    """In half of the batches, limit attention to chunks of a random size, up to 1 s."""
    dynamic_left_chunks: Annotated[bool, OnResume.APPLY] = False
    """With `dynamic_chunks`, also limit at random how many earlier chunks are seen."""
    decoder_heads: Annotated[PositiveInt | None, OnInitFrom.REFUSE] = None
    """The decoder's attention heads. Default: `heads`."""
    decoder_feed_forward: PositiveInt | None = None
    """Width inside the decoder's feed-forward parts. Default: `feed_forward`."""
    reverse_layers: NonNegativeInt = 0
    """Blocks of a second decoder, which reads from right to left (U2++)."""
    reverse_weight: float = Field(0.3, ge=0, lt=1)
    """That decoder's share of the attention score, in training and in rescoring."""

    @model_validator(mode="after")
    def _decoder_heads_divide_the_width(self) -> "U2Settings":
        if self.width % (self.decoder_heads or 1):
            raise ValueError("width has to be a multiple of decoder_heads")
        return self

    @property
    def streaming(self) -> bool:
        """Whether the model can transcribe a stream."""
        return self.causal and self.dynamic_chunks


class U2Data(CtcData):
    mel_bins: int = Field(80, ge=RECEPTIVE_FIELD, le=256)
    """Filterbank channels: at most 95 at 8 kHz, and 126 at 16 kHz."""
    extend_tokens: bool = True
    """Add the training text's new tokens to those of `model.pretrained`; else they are `<unk>`."""


class U2DecodeSettings(DecodeSettings):
    method: Literal["auto", "greedy", "beam", "rescore", "attention"] = "auto"  # type: ignore[assignment]
    """As for a Conformer. `attention` is a beam search with the decoder alone."""
    chunk_size: PositiveInt | None = None
    """Output frames of 40 ms in a chunk. Default: the whole utterance, and 16 in a stream."""
    left_chunks: PositiveInt | None = None
    """Earlier chunks that attention sees. Default: all, and 4 in a stream."""

    def check(self, recipe: Recipe) -> None:
        if self.method == "attention" and (self.words or self.lm or self.hotwords):
            raise recipe.error(
                "decode.method",
                "attention uses no word list, language model or hotwords. Use rescore, or set "
                "those keys to null.",
            )

    @property
    def is_greedy(self) -> bool:
        return self.method == "attention" or super().is_greedy

    def stream_chunks(self) -> tuple[int, int]:
        """`chunk_size` and `left_chunks` for a stream, whose memory has to be bounded."""
        return self.chunk_size or _STREAM_CHUNK_SIZE, self.left_chunks or _STREAM_LEFT_CHUNKS


def u2_length_rule(
    recipe: Recipe, utterance: Utterance, symbols: Sequence[str], frames: int
) -> str | None:
    """The subsampling does not pad, and so loses up to two output frames."""
    return ctc_length_rule(recipe, utterance, symbols, max(0, frames - 2))
