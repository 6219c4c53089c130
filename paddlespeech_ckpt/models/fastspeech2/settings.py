"""FastSpeech 2's keys, and its rule for which utterances it can learn from."""

from collections.abc import Sequence

import numpy as np
from pydantic import PositiveInt

from ...audio.mel import Mel
from ...data.utterance import Utterance
from ...frontends.mel import MelData
from ...modules.settings import Kernel, TransformerSettings
from ...pretrained.settings import PaddleSpeechKeys
from ...schema import CheckedSection, Recipe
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
    feed_forward: PositiveInt = 1024
    """Width inside a block's convolution."""
    kernel: Kernel = 3
    """Positions that this convolution sees."""
    predictor_width: PositiveInt = 256
    """Width of the duration, pitch and energy predictors."""
    reduction: PositiveInt = 1
    """Frames that the decoder makes at each position; more is faster."""
    paddlespeech: PaddleSpeechLayers | None = None
    """Makes the network PaddleSpeech's, and gives its other sizes. `pretrained` sets it."""

    def check(self, recipe: Recipe) -> None:
        if self.paddlespeech and self.reduction > 1:
            raise recipe.error("model.reduction", "PaddleSpeech's network has none. Set it to 1.")


def duration_length_rule(
    recipe: Recipe, utterance: Utterance, symbols: Sequence[str], frames: int
) -> str | None:
    """Each symbol, and the silence at both ends, needs a frame. Listed durations have to fit."""
    if listed := listed_durations(recipe, utterance):
        if len(listed) != len(symbols):
            return f"durations do not fit: {len(listed)} of them for {len(symbols)} symbols"
        if durations_in_frames(listed, frames, recipe.section("data", MelData).mel()) is None:
            return f"durations do not fit: they sum to {sum(listed):g}, for {frames} frames"
    if frames < len(symbols) + 2:
        return f"too short for its text: {frames} frames, and it needs {len(symbols) + 2}"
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
