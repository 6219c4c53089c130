"""sherpa-onnx's convention for NeMo's models. It gives the inputs by position, in this order."""

import numpy as np

from ....audio.mel import Mel
from ....tokenizers.table import Tokenizer
from ...ctc import sherpa as wenet
from ..frontend import NemoLogMel
from ..settings import Shape

FEATURES = "audio_signal"  # [batch, bins, frames], each bin standardised over its utterance
LENGTHS = "length"  # [batch]
# Optional, and only in a transducer: 1 for sherpa-onnx's filters, and 0 for ours.
CONVERT_BINS = wenet.CONVERT_BINS

TOKENS = "targets"  # [batch, 1], in int32
TOKEN_COUNTS = "target_length"  # [batch], in int32. It is only handed back.
HIDDEN = "hidden"  # [layers, batch, width]
CELLS = "cells"

AUDIO = "encoder_outputs"  # [batch, width, 1]
TEXT = "decoder_outputs"

CTC_TYPE = "EncDecCTCModelBPE"

_BLANK = "<blk>"
_HIGH_MARGIN_HERTZ = 400


def token_order(tokenizer: Tokenizer) -> np.ndarray:
    """Our id of each of a transducer's tokens, and the reverse: the blank swaps with the last."""
    order = np.arange(len(tokenizer))
    order[[tokenizer.blank, -1]] = order[[-1, tokenizer.blank]]
    return order


def token_table(tokenizer: Tokenizer) -> bytes:
    """Return a transducer's `tokens.txt`."""
    labels = [tokenizer.symbols[token] for token in token_order(tokenizer)[:-1]]
    return wenet.token_table([*labels, _BLANK])


def bin_conversion(mel: NemoLogMel) -> np.ndarray:
    """Return the matrix [ours, theirs] that interpolates our bins from sherpa-onnx's.

    For a transducer, its filters end 400 Hz below ours.
    """

    def centres(highest: float) -> np.ndarray:
        return Mel(mel.sample_rate, mel.n_fft, mel.hop, mel.bins, fmax=highest).edges[1:-1]

    ours = centres(mel.sample_rate / 2)
    theirs = centres(mel.sample_rate / 2 - _HIGH_MARGIN_HERTZ)
    return np.stack([np.interp(ours, theirs, row) for row in np.eye(mel.bins)], 1).astype("f")


def metadata(shape: Shape, tokens: int) -> dict[str, object]:
    """What sherpa-onnx reads from the graph that takes the features."""
    shared = {
        "normalize_type": "per_feature",
        "subsampling_factor": shape.subsampling,
        "feat_dim": shape.bins,
    }
    if shape.head == "ctc":
        return shared | {"model_type": CTC_TYPE, "vocab_size": tokens}
    return shared | {
        "model_type": "EncDecRNNTBPEModel",
        "vocab_size": tokens - 1,  # without the blank
        "pred_rnn_layers": shape.predictor_layers,
        "pred_hidden": shape.predictor_width,
        "url": shape.head,  # It takes a model for TDT if this has "tdt" in it.
    }


def encoder_inputs(features: np.ndarray, lengths: np.ndarray) -> dict[str, np.ndarray]:
    """The inputs for our own features [batch, frames, bins], without `CONVERT_BINS`."""
    return {FEATURES: features.transpose(0, 2, 1), LENGTHS: lengths}
