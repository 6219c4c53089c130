"""PaddleSpeech's HiFi-GAN: its settings as our keys, and its tensors under our paths."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...data.frontends.base import STATISTICS
from ...pretrained.paddlespeech import tts
from ...pretrained.paddlespeech.model_types import HIFIGAN
from ...pretrained.paddlespeech.source import PaddleSpeechSource
from ...pretrained.settings import PaddleSpeechFormat
from .settings import HifiGanDiscriminatorSettings

_FIXED = {
    "generator_params.out_channels": 1,
    "generator_params.global_channels": -1,
    "generator_params.bias": True,
    "generator_params.nonlinear_activation": "leakyrelu",
    "generator_params.nonlinear_activation_params.negative_slope": 0.1,
}
# Our key -> its key, and its default.
_GENERATOR = {
    "channels": ("channels", 512),
    "kernel": ("kernel_size", 7),
    "upsample_scales": ("upsample_scales", [5, 5, 4, 3]),
    "block_kernels": ("resblock_kernel_sizes", [3, 7, 11]),
    "block_dilations": ("resblock_dilations", [[1, 3, 5]] * 3),
    "second_convolution": ("use_additional_convs", True),
}
_DISCRIMINATOR = {
    "scales": ("scales", 3),
    "scale_channels": ("scale_discriminator_params.channels", 128),
    "max_scale_channels": ("scale_discriminator_params.max_downsample_channels", 1024),
    "scale_strides": ("scale_discriminator_params.downsample_scales", [2, 2, 4, 4, 1]),
    "periods": ("periods", [2, 3, 5, 7, 11]),
    "period_channels": ("period_discriminator_params.channels", 32),
    "max_period_channels": ("period_discriminator_params.max_downsample_channels", 1024),
    "period_strides": ("period_discriminator_params.downsample_scales", [3, 3, 3, 3, 1]),
}


class HifiGanFormat(PaddleSpeechFormat):
    def recipe_keys(self, source: PaddleSpeechSource) -> dict[str, Any]:
        tts.require_values(source, _FIXED)
        model = tts.translate(source, "generator_params.", _GENERATOR)
        discriminator = tts.translate(source, "discriminator_params.", _DISCRIMINATOR)
        return {"data": tts.mel_keys(source), "model": model | {"discriminator": discriminator}}

    def read_files(self, source: PaddleSpeechSource) -> dict[str, bytes]:
        mel_bins = self.recipe_keys(source)["data"]["mel_bins"]
        statistics = tts.read_statistics(source.require("feats_stats.npy"), mel_bins)
        return {STATISTICS: statistics.to_bytes()}


HIFIGAN_FORMAT = HifiGanFormat(HIFIGAN)


def convert_weights(
    foreign: Mapping[str, np.ndarray], settings: HifiGanDiscriminatorSettings
) -> dict[str, np.ndarray]:
    """The tensors of its generator, or those of its discriminators."""
    rules = {
        r"^input_conv": "input",
        r"^output_conv\.1": "output",
        r"^(upsamples\.\d+)\.1": r"\1",
        r"convs1\.(\d+)\.1": r"dilated.\1",
        r"convs2\.(\d+)\.1": r"second.\1",
        r"(?:layers|convs)\.(\d+)(?:\.0)?": r"layers.\1",
        r"\.output_conv": f".layers.{len(settings.period_strides)}",
        r"^msd\.discriminators": "judges",
    }
    weights = {}
    for name, array in foreign.items():
        path = tts.rename(name, rules)
        if match := re.match(r"mpd\.discriminators\.(\d+)(.*)", path):
            path = f"judges.{settings.scales + int(match[1])}{match[2]}"
        array = array[..., 0] if array.ndim == 4 else array  # Its period kernels are one wide.
        if path.endswith(".weight"):  # a layer without weight normalisation
            weights[f"{path}_g"] = np.sqrt(np.square(array).sum((1, 2)))
            path += "_v"
        weights[path] = array
    return weights
