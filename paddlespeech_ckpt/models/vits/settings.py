"""The keys of VITS, and its rule for which utterances it can learn from."""

import itertools
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ...config.rules import OnInitFrom, OnResume
from ...config.section import CheckedSection, Section
from ...data.frontends.mel import MelData
from ...data.utterance import Utterance
from ...modules.settings import Dropout, Kernel, TransformerSettings
from ...schema import Recipe
from ...tokenizers.phonemes import PhonemeKeys
from ..hifigan.settings import GeneratorSettings, Sizes

_SPEAKER_WIDTH = 512
GROUP_INPUTS = 4  # channels in each group of the scale discriminator's convolutions

Part = Literal["text_encoder", "duration_predictor", "flow", "decoder"]
_GroupedWidth = Annotated[int, Field(gt=0, multiple_of=GROUP_INPUTS)]


class VitsData(PhonemeKeys, MelData):
    def check(self, recipe: Recipe) -> None:
        super().check(recipe)
        if self.mel_style != "standard":
            raise recipe.error("data.mel_style", "VITS has only 'standard'.")


class DecoderSettings(GeneratorSettings):
    channels: PositiveInt = 256
    """Width at the frame rate. Each upsampling halves it."""
    upsample_scales: tuple[Annotated[int, Field(ge=2)], ...] = ()
    """Factors whose product is `data.hop_length`. Default: up to three, of similar size."""
    block_kernels: tuple[Kernel, ...] = Field((3, 5, 7), min_length=1)
    """After each upsampling, one residual block for each of these kernel sizes."""
    block_dilations: Annotated[tuple[Sizes, ...], OnInitFrom.REFUSE] = ((1, 2), (2, 6), (3, 12))
    """For each of those blocks, the dilations of its layers."""
    second_convolution: bool = False
    """Whether an undilated convolution follows each dilated one, as in Piper's `high` voices."""

    default_stages = 3


class VitsDiscriminatorSettings(Section):
    scale_channels: tuple[_GroupedWidth, ...] = (16, 64, 256, 1024, 1024)
    """The widths of the discriminator on the whole waveform. `[]` leaves it out."""
    periods: Sizes = (2, 3, 5, 7, 11)
    """One period discriminator for each."""
    period_channels: Sizes = (32, 128, 512, 1024, 1024)
    """Their layers' widths."""


class TuningSettings(Section):
    encoder_steps: NonNegativeInt = 600
    """Steps of the first stage, in which a new posterior encoder learns from the voice's speech."""
    encoder_rate_factor: PositiveFloat = 10
    """That stage begins at so many times the learning rate, and falls to zero."""
    encoder_layers: PositiveInt = 6
    """WaveNet layers of that encoder."""
    encoder_width: PositiveInt = 128
    """Their width."""
    decoded_share: Annotated[float, Field(gt=0, le=1), OnResume.APPLY] = 0.25
    """The share of each recording that a step decodes to samples, and at least one segment."""
    noise_factor: Annotated[PositiveFloat, OnResume.APPLY] = 1
    """A factor on the noise of the recordings' latent vectors, when the decoder reads them."""
    peak_weight: Annotated[NonNegativeFloat, OnResume.APPLY] = 0
    """Weight of a loss on the spectrum's peaks, which keeps the harmonics sharp."""
    envelope_weight: Annotated[NonNegativeFloat, OnResume.APPLY] = 0
    """Weight of a loss on the power in wide bands and short windows, for clear words."""
    hum_weight: Annotated[NonNegativeFloat, OnResume.APPLY] = 0
    """Weight of a loss on sound that is the same in every frame, which is heard as a hum."""
    prior_weight: Annotated[NonNegativeFloat, OnResume.APPLY] = 0
    """Weight of the decoder's loss on latent vectors that are drawn from the text."""
    frozen: tuple[Part, ...] = ("text_encoder", "flow")
    """Parts that stay as they are, which keeps the voice clear."""
    train_flow_biases: bool = False
    """Whether a frozen flow's biases and speaker layers learn, which moves the voice's pitch."""
    # A stored run may have discriminators. Their use is not measured, and so not in the manual.
    use_discriminators: bool = False


class VitsSettings(TransformerSettings, CheckedSection):
    """The defaults are the sizes of Piper's `low` and `medium` voices."""

    name: str = "vits"
    pretrained: str | None = None
    """A Piper voice to start from, which sets the sizes: an .onnx or .ckpt file, or a name."""
    revision: str | None = None
    """For a name such as `en_US-ljspeech-medium`, a commit of rhasspy/piper-voices."""
    noise_scale: NonNegativeFloat = 0.667
    """In synthesis, how much the sound varies. A `pretrained` .ckpt file sets it."""
    duration_noise_scale: NonNegativeFloat = 0.8
    """How much the durations vary, which Piper calls `noise_w`. A .ckpt file sets it too."""
    length_scale: PositiveFloat = 1.0
    """A factor on the durations. `pretrained` sets it."""
    width: PositiveInt = 192
    """Width of the text encoder, the duration predictor and the flow."""
    heads: Annotated[PositiveInt, OnInitFrom.REFUSE] = 2
    """Attention heads."""
    latent_width: int = Field(192, gt=0, multiple_of=2)
    """Size of each frame's latent vector, from which the decoder makes its samples."""
    encoder_layers: PositiveInt = 6
    """Blocks of the text encoder."""
    feed_forward: PositiveInt = 768
    """Width inside such a block."""
    kernel: Kernel = 3
    """Tokens that its convolutions see."""
    duration_couplings: int = Field(4, ge=2)
    """Spline layers in each of the duration predictor's two flows."""
    duration_dropout: Dropout = 0.5
    """Dropout in the duration predictor."""
    flow_couplings: PositiveInt = 4
    """Coupling layers of the flow between the text's prior and the latent vectors."""
    flow_layers: PositiveInt = 4
    """WaveNet layers in each of them."""
    posterior_layers: PositiveInt = 16
    """WaveNet layers of the posterior encoder, which only training uses."""
    posterior_width: PositiveInt | None = None
    """Their width. Default: `width`."""
    speaker_width: NonNegativeInt | None = None
    """Size of a speaker's vector. Default: 512 with several speakers, and else 0 for none."""
    segment_frames: Annotated[PositiveInt, OnResume.APPLY] = 32
    """Frames of each utterance that a step decodes to samples."""
    kl_weight: Annotated[NonNegativeFloat, OnResume.APPLY] = 1
    """Weight of the KL divergence between the recording's latent vectors and the text's prior."""
    duration_weight: Annotated[NonNegativeFloat, OnResume.APPLY] = 1
    """Weight of the duration loss."""
    decoder: DecoderSettings = DecoderSettings()
    discriminator: VitsDiscriminatorSettings | None = VitsDiscriminatorSettings()
    """`null` trains without discriminators. `gan.warmup_steps` starts them later."""
    tuning: TuningSettings = TuningSettings()
    """For a `pretrained` .onnx file, which has no posterior encoder."""

    def speaker_width_for(self, speakers: int) -> int:
        """The size of a speaker's vector in a voice with so many speakers. 0 means none."""
        default = _SPEAKER_WIDTH if speakers > 1 else 0
        return default if self.speaker_width is None else self.speaker_width

    def check(self, recipe: Recipe) -> None:
        data = recipe.section("data", VitsData)
        self.decoder.check_sizes(recipe, "model.decoder", data.hop_length)
        least = data.n_fft // data.hop_length
        if self.segment_frames < least:
            problem = f"a segment has to fill a window of the mel loss. Write {least} or more."
            raise recipe.error("model.segment_frames", problem)
        widths = self.discriminator.scale_channels if self.discriminator else ()
        if any(wider % (width // GROUP_INPUTS) for width, wider in itertools.pairwise(widths)):
            problem = "each width has to be a multiple of a quarter of the one before."
            raise recipe.error("model.discriminator.scale_channels", problem)


def vits_length_rule(
    recipe: Recipe, utterance: Utterance, symbols: Sequence[str], frames: int
) -> str | None:
    """Each token needs a frame: the symbols, a mark at each end, and blanks between them."""
    tokens = 2 * len(symbols) + 3
    if frames < tokens:
        return f"too short for its text: {frames} frames, and it needs {tokens}"
    return None
