"""The part of VITS's task that loads Piper's weights, and speaks as Piper's graphs do."""

import json
from collections.abc import Mapping

import numpy as np
import paddle
from paddle import Tensor, nn

from ....assets import Assets
from ....modules.precision import cast
from ....schema import Recipe
from ....tasks.tts import TtsTask
from ....terminal import log
from ..layers import Noise
from ..settings import VitsSettings
from .conversion import CONTENTS, POSTERIOR
from .weights import convert_discriminators, convert_generator

# A prime number of values, so that they recur in other channels. This generator never changes.
_NOISE = np.random.RandomState(0).standard_normal(16381).astype(np.float32)


class PiperTask(TtsTask):
    """The base of VITS's task.

    Attributes:
        new_layers: how the paths begin of the tensors that the pretrained voice lacked.
    """

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.new_layers = missing_layers(recipe, self.assets)

    def from_pretrained(self, foreign: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        if any(name.startswith("discriminators.") for name in foreign):
            return convert_discriminators(foreign)
        rate = json.loads(self.assets.pretrained_files[CONTENTS])["sample_rate"]
        if rate != self.recipe.data.sample_rate:
            log.warning(
                "the pretrained voice speaks at %d Hz, and data.sample_rate is %d, which shifts "
                "its pitch and speed. Remove that key: recordings are resampled.",
                rate,
                self.recipe.data.sample_rate,
            )
        return convert_generator(foreign)

    def speak(
        self,
        network: nn.Layer,
        tokens: Tensor,
        lengths: Tensor,
        scales: Tensor,
        speaker: Tensor | None = None,
    ) -> Tensor:
        """The samples [1, 1, samples] for the inputs of `PiperInterface`."""
        speakers = paddle.zeros_like(lengths) if speaker is None else speaker
        samples, _ = network(tokens, lengths, speakers, scales, fixed_noise(tokens))
        return samples.unsqueeze(1)


def missing_layers(recipe: Recipe, assets: Assets) -> tuple[str, ...]:
    """How the paths begin of the tensors that the pretrained voice, if there is one, lacks."""
    if CONTENTS not in assets.pretrained_files:
        return ()
    contents = json.loads(assets.pretrained_files[CONTENTS])
    settings = recipe.section("model", VitsSettings)
    missing = contents["missing"]
    if settings.speaker_width_for(len(assets.speakers)) and not contents["has_speakers"]:
        flows = (f"flow.couplings.{number}." for number in range(settings.flow_couplings))
        parts = ("duration_predictor.", "decoder.", POSTERIOR, *flows)
        missing += ["speakers.", *(f"{part}speaker." for part in parts)]
    return tuple(missing)


def fixed_noise(tokens: Tensor) -> Noise:
    """Noise that follows from the text, so that Paddle and an export always say it alike."""
    place = tokens.place if paddle.in_dynamic_mode() else None
    table = paddle.to_tensor(_NOISE, place=place)
    start = tokens.cumsum(1).sum()

    def noise(like: Tensor) -> Tensor:
        width = like.shape[2]
        positions = paddle.arange(like.shape[1] * width) + start
        drawn = paddle.gather(table, positions % len(_NOISE))
        return cast(drawn.reshape([1, -1, width]), like.dtype)

    return noise
