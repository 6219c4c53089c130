"""FastSpeech 2's keys, and its rule for which utterances it can learn from."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from ...audio.mel import Mel
from ...config.section import CheckedSection
from ...data.frontends.mel import MelData
from ...data.utterance import Utterance
from ...modules.settings import Kernel, TransformerSettings
from ...pretrained.settings import PaddleSpeechKeys
from ...schema import Recipe
from ...tokenizers.phonemes import PhonemeKeys
from .paddlespeech.settings import PaddleSpeechLayers

_SLACK_SECONDS = 0.1  # by which listed durations may miss the recording's length


class FastSpeech2Data(PhonemeKeys, MelData):
    pass


class FastSpeech2Settings(PaddleSpeechKeys, TransformerSettings, CheckedSection):
    encoder_layers: PositiveInt = 4
    """Blocks over the tokens."""
    decoder_layers: PositiveInt = 4
    """Blocks over the frames."""
    decoder_attention: bool = True
    """Whether those blocks attend. Convolutions alone are faster, and their cost is linear."""
    feed_forward: PositiveInt = 1024
    """Width inside a block's convolution."""
    kernel: Kernel = 3
    """Positions that this convolution sees."""
    predictor_width: PositiveInt = 256
    """Width of the duration, pitch and energy predictors."""
    reduction: PositiveInt = 1
    """Frames that the decoder makes at each position; more is faster."""
    states: PositiveInt = 1
    """Parts of each symbol. Each has its own duration, pitch and energy, and at least one frame."""
    duration_loss: Literal["log_mse", "gamma"] = "log_mse"
    """`log_mse` learns each duration's geometric mean, so speech is too fast; `gamma`, its mean."""
    paddlespeech: PaddleSpeechLayers | None = None
    """Makes the network PaddleSpeech's, and gives its other sizes. `pretrained` sets it."""

    def check(self, recipe: Recipe) -> None:
        for key in ("decoder_attention", "reduction", "states", "duration_loss"):
            default = type(self).model_fields[key].default
            if self.paddlespeech and getattr(self, key) != default:
                problem = f"PaddleSpeech's network has none. Set it to {str(default).lower()}."
                raise recipe.error(f"model.{key}", problem)


def duration_length_rule(
    recipe: Recipe, utterance: Utterance, symbols: Sequence[str], frames: int
) -> str | None:
    """Each state of a symbol, or of the silence at an end, needs a frame. Durations must fit."""
    if listed := listed_durations(recipe, utterance):
        if len(listed) != len(symbols):
            return f"durations do not fit: {len(listed)} of them for {len(symbols)} symbols"
        if durations_in_frames(listed, frames, recipe.section("data", MelData).mel()) is None:
            return f"durations do not fit: they sum to {sum(listed):g}, for {frames} frames"
    needed = (len(symbols) + 2) * recipe.section("model", FastSpeech2Settings).states
    if frames < needed:
        return f"too short for its text: {frames} frames, and it needs {needed}"
    return None


def listed_durations(recipe: Recipe, utterance: Utterance) -> list[float] | None:
    """The manifest's durations, unless they belong to phones that the voice does not read."""
    extra = utterance.extra or {}
    if "phones" in extra and recipe.section("data", PhonemeKeys).text != "phones":
        return None
    return extra.get("durations")


def durations_in_frames(listed: Sequence[float], frames: int, mel: Mel) -> np.ndarray | None:
    """Durations that are given in frames or in seconds, as frames. None if neither fits."""
    frame_rate = mel.sample_rate / mel.hop_length
    for unit in (1, frame_rate):
        ends = np.cumsum(listed) * unit
        if abs(ends[-1] - frames) <= min(_SLACK_SECONDS * frame_rate, frames / 2):
            ends[-1] = frames
            return np.diff(ends.round().clip(max=frames).astype(int), prepend=0)
    return None
