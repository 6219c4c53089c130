"""PaddleSpeech's U2 tensors under our paths and in our layout."""

import re
from collections.abc import Mapping

import numpy as np

# The statistics go to the frontend. PaddleSpeech creates `concat_linear` and never calls it.
_UNUSED = re.compile(r"encoder\.global_cmvn\.|.*\.concat_linear\d?\.")

# Applied in this order, each to the result of those before.
_RENAMES = {
    "encoder.embed.conv.0.": "subsampling.first.",
    "encoder.embed.conv.2.": "subsampling.second.",
    "encoder.embed.out.0.": "subsampling.output.",
    "encoder.encoders.": "blocks.",
    "encoder.after_norm.": "norm.",
    "ctc.ctc_lo.": "output.",
    ".left_decoder.": ".",
    ".right_decoder.": ".reverse.",
    ".embed.0.": ".embedding.",
    ".decoders.": ".blocks.",
    ".after_norm.": ".norm.",
    ".output_layer.": ".output.",
    ".linear_q.": ".query.",
    ".linear_k.": ".key.",
    ".linear_v.": ".value.",
    ".linear_out.": ".output.",
    ".w_1.": ".expand.",
    ".w_2.": ".contract.",
}
_IN_ENCODER = {
    ".norm_ff_macaron.": ".before.norm.",
    ".feed_forward_macaron.": ".before.",
    ".norm_mha.": ".attention_norm.",
    ".self_attn.": ".attention.",
    ".linear_pos.": ".position.",
    ".pos_bias_u": ".content_bias",
    ".pos_bias_v": ".position_bias",
    ".norm_conv.": ".convolution_norm.",
    ".conv_module.": ".convolution.",
    ".pointwise_conv1.": ".gate.",
    ".depthwise_conv.": ".depthwise.",
    ".pointwise_conv2.": ".output.",
    ".norm_ff.": ".after.norm.",
    ".feed_forward.": ".after.",
    ".norm_final.": ".norm.",
}
_IN_DECODER = {
    ".norm1.": ".text_norm.",
    ".self_attn.": ".to_text.",
    ".norm2.": ".audio_norm.",
    ".src_attn.": ".to_audio.",
    ".norm3.": ".feed_forward.norm.",
}


def from_paddlespeech(foreign: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Raises a `KeyError` if the subsampling's tensors are missing."""
    planes = len(foreign["encoder.embed.conv.2.bias"])
    weights = {}
    for name, array in foreign.items():
        if _UNUSED.match(name):
            continue
        if re.search(r"pointwise_conv\d\.weight", name):
            array = array[:, :, 0].T
        elif name == "encoder.embed.out.0.weight":  # Its rows go by plane, and ours by band.
            array = array.reshape(planes, -1, array.shape[1]).swapaxes(0, 1).reshape(array.shape)
        weights[_our_path(name)] = np.ascontiguousarray(array)
    return weights


def _our_path(name: str) -> str:
    renames = _RENAMES | (_IN_ENCODER if name.startswith("encoder.") else _IN_DECODER)
    for old, new in renames.items():
        name = name.replace(old, new)
    return name
