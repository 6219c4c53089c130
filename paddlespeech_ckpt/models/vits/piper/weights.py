"""Piper's tensors under our paths and in our layout, and the sizes that they show."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ....pretrained.paddlespeech.tts import rename

OWN = "network."  # how the paths begin in an export of this package

_RULES = {
    rf"^{re.escape(OWN)}": "",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
    r"^emb_g": "speakers",
    r"^enc_p\.emb": "text_encoder.embedding",
    r"^enc_p\.encoder\.(\w+)\.(\d+)": r"text_encoder.blocks.\2.\1",
    r"^enc_p": "text_encoder",
    r"\.attn_layers": ".attention",
    r"\.emb_rel_k": ".relative_keys",
    r"\.emb_rel_v": ".relative_values",
    r"\.conv_q\.": ".query.",
    r"\.conv_k\.": ".key.",
    r"\.conv_v\.": ".value.",
    r"\.norm_layers_1": ".attention_norm",
    r"\.norm_layers_2": ".feed_forward_norm",
    r"\.ffn_layers\.conv_1": ".expand",
    r"\.ffn_layers\.conv_2": ".contract",
    r"^dp\.(pre|convs|proj)\.": r"dp.text.\1.",
    r"^dp\.post_(pre|convs|proj)\.": r"dp.posterior.\1.",
    r"^dp\.flows": "dp.flow.flows",
    r"^dp\.post_flows": "dp.posterior_flow.flows",
    r"^dp": "duration_predictor",
    r"\.flows\.0\.m$": ".shift",
    r"\.flows\.0\.logs$": ".log_scale",
    r"\.convs\.convs_sep\.(\d+)": r".blocks.\1.depthwise",
    r"\.convs\.convs_1x1\.(\d+)": r".blocks.\1.pointwise",
    r"\.convs\.norms_1\.(\d+)": r".blocks.\1.depthwise_norm",
    r"\.convs\.norms_2\.(\d+)": r".blocks.\1.pointwise_norm",
    r"^enc_q": "posterior_encoder",
    r"\.enc\.in_layers": ".gates",
    r"\.enc\.res_skip_layers": ".mixers",
    r"\.(enc\.cond_layer|cond)\.": ".speaker.",
    r"^dec\.": "decoder.",
    r"\.ups\.": ".upsamples.",
    r"\.resblocks\.(\d+)\.convs1?\.": r".blocks.\1.dilated.",
    r"\.resblocks\.(\d+)\.convs2\.": r".blocks.\1.second.",
    r"\.(pre|conv_pre)\.": ".input.",
    r"\.(proj|post|conv_o|conv_post)\.": ".output.",
}
_FLOW = re.compile(r"\.flows\.(\d+)")
# The layers that are convolutions here too. Piper's others are one wide, and are linear here.
_CONVOLUTION = re.compile(r"^decoder\.(?!speaker)|\.(expand|contract|depthwise|gates)\.")


def convert_generator(foreign: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The tensors of Piper's `SynthesizerTrn`, or those of our own export."""
    weights = {}
    for name, array in _without_weight_norm(foreign).items():
        # Every other layer of a flow only flips the channels.
        path = _FLOW.sub(lambda match: f".couplings.{int(match[1]) // 2}", rename(name, _RULES))
        if not name.startswith(OWN):
            array = _in_our_layout(path, array)
        weights[path] = array
    return weights


def _without_weight_norm(foreign: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    plain = {name: foreign[name] for name in foreign if not name.endswith(("weight_g", "weight_v"))}
    for name in (name.removesuffix("_v") for name in foreign if name.endswith(".weight_v")):
        direction = foreign[f"{name}_v"]
        norms = np.sqrt(np.square(direction).sum((1, 2), keepdims=True))
        plain[name] = direction * (foreign[f"{name}_g"] / norms)
    return plain


def _in_our_layout(path: str, array: np.ndarray) -> np.ndarray:
    if path.endswith((".shift", ".log_scale")):
        return array.ravel()
    if path.endswith((".relative_keys", ".relative_values")):
        return array[0]
    if array.ndim == 3 and not _CONVOLUTION.search(path):
        return np.ascontiguousarray(array[:, :, 0].T)
    return array


def convert_discriminators(foreign: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The tensors of Piper's `MultiPeriodDiscriminator`."""
    weights = {}
    for name, array in foreign.items():
        judge = ".".join(name.split(".")[:2])
        last = _count(foreign, f"{judge}.convs")
        rules = {"^discriminators": "judges", r"\.convs": ".layers", "conv_post": f"layers.{last}"}
        array = array[..., 0] if array.ndim == 4 else array  # Its period kernels are one wide.
        weights[rename(name, rules)] = array.ravel() if name.endswith("_g") else array
    return weights


def sizes(weights: Mapping[str, np.ndarray], blocks_per_stage: int) -> dict[str, Any]:
    """The keys under `model:` that converted `weights` show. Raises KeyError if some are absent."""

    def shape(layer: str) -> tuple[int, ...]:
        return weights[f"{layer}.weight"].shape

    width = shape("text_encoder.embedding")[1]
    feed_forward, _, kernel = shape("text_encoder.blocks.0.expand")
    channels, latent_width, decoder_kernel = shape("decoder.input")
    keys = {
        "width": width,
        "heads": width // weights["text_encoder.blocks.0.attention.relative_keys"].shape[1],
        "latent_width": latent_width,
        "encoder_layers": _count(weights, "text_encoder.blocks"),
        "feed_forward": feed_forward,
        "kernel": kernel,
        "duration_couplings": _count(weights, "duration_predictor.flow.couplings"),
        "flow_couplings": _count(weights, "flow.couplings"),
        "flow_layers": _count(weights, "flow.couplings.0.gates"),
        "decoder": {
            "channels": channels,
            "kernel": decoder_kernel,
            "block_kernels": [
                shape(f"decoder.blocks.{block}.dilated.0")[2] for block in range(blocks_per_stage)
            ],
            "second_convolution": "decoder.blocks.0.second.0.weight" in weights,
        },
    }
    if "speakers.weight" in weights:
        keys["speaker_width"] = shape("speakers")[1]
    if layers := _count(weights, "posterior_encoder.gates"):
        keys |= {"posterior_layers": layers, "posterior_width": shape("posterior_encoder.input")[1]}
    return keys


def _count(weights: Mapping[str, np.ndarray], layers: str) -> int:
    """The length of a list of layers, of which only the last has to be there."""
    matches = (re.match(rf"{re.escape(layers)}\.(\d+)\.", path) for path in weights)
    return max((int(match[1]) + 1 for match in matches if match), default=0)
