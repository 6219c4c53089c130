"""sherpa-onnx's convention for Whisper, and the optional inputs that our own decoding adds.

sherpa-onnx gives its inputs by position, and hands keys and values on without looking at them.
"""

import base64

from ..architecture import MAX_TOKENS, Architecture
from ..languages import LanguageChoice
from ..tokenizer import WhisperTokenizer

MEL = "mel"  # [1, bins, frames]: a clip's normalised features, then any number of zeros
MARGIN = "margin"  # optional: the frames of silence that replace those zeros, up to 30 s in all

TOKENS = "tokens"  # [hypotheses, n]. A window's hypotheses are adjacent.
TEXT_KEYS = "in_n_layer_self_k_cache"  # [layers, hypotheses, heads * offset, size]
TEXT_VALUES = "in_n_layer_self_v_cache"
AUDIO_KEYS = "n_layer_cross_k"  # [layers, windows, heads, size, positions]
AUDIO_VALUES = "n_layer_cross_v"  # [layers, windows, heads, positions, size]
OFFSET = "offset"  # [1]: how many tokens have been read
AUDIO_BIAS = "audio_bias"  # optional, [windows, 1, 1, positions]: hides the padding of a batch
LOGIT_BIAS = "logit_bias"  # optional. By default it suppresses tokens, which sherpa-onnx does not.
# Optional. If true, each layer reads `of_layer(AUDIO_KEYS, number)` and its values in place of the
# stacks. ONNX Runtime copies a layer out of a stack, at every token.
IS_BY_LAYER = "is_by_layer"

IS_UNTUNED = "is_untuned"  # our key in the encoder's metadata

# Byte-level BPE writes a printable byte as itself, and the others as U+0100 and upwards.
_PRINTABLE_BYTES = (*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100))
_OTHER_BYTES = tuple(byte for byte in range(0x100) if byte not in _PRINTABLE_BYTES)
_BYTE_OF_STAND_IN = dict(enumerate(_OTHER_BYTES, 0x100))


def of_layer(stack: str, number: int) -> str:
    """The name of the input that takes one layer of `AUDIO_KEYS` or `AUDIO_VALUES`."""
    return f"{stack}_{number}"


def token_table(tokenizer: WhisperTokenizer) -> bytes:
    """Return `tokens.txt`: each text token's bytes in Base64, and its id."""
    lines = []
    for number, symbol in enumerate(tokenizer.symbols[: tokenizer.end]):
        if spelled := symbol.translate(_BYTE_OF_STAND_IN).encode("latin-1"):
            lines.append(b"%s %d\n" % (base64.b64encode(spelled), number))
    return b"".join(lines)


def encoder_metadata(shape: Architecture, languages: LanguageChoice) -> dict[str, object]:
    """What sherpa-onnx reads.

    Its Python API says "en" by default. So a model with one language is declared not to be
    multilingual, and has that language in its fixed prompt.
    """
    tokenizer = languages.tokenizer
    candidates = (languages.default,) if languages.default else languages.candidates
    prompt = tokenizer.prompt(candidates[0] if candidates else 0)
    return {
        "model_type": "whisper",
        "n_mels": shape.num_mel_bins,
        "n_vocab": shape.vocab_size,
        "n_text_layer": shape.decoder_layers,
        "n_text_state": shape.d_model,
        "n_text_ctx": MAX_TOKENS,
        "sot": tokenizer.start,
        "eot": tokenizer.end,
        "blank_id": tokenizer.ids["\u0120"],  # a space
        "translate": tokenizer.ids["<|translate|>"],
        "transcribe": tokenizer.ids["<|transcribe|>"],
        "no_speech": tokenizer.no_speech,
        "no_timestamps": tokenizer.no_timestamps,
        "sot_sequence": ",".join(map(str, prompt[:-1])),  # It adds the last token itself.
        "is_multilingual": int(len(candidates) > 1),
        "all_language_tokens": ",".join(map(str, candidates)),
        "all_language_codes": ",".join(map(tokenizer.code_of, candidates)),
    }
