"""PaddleSpeech's FastSpeech 2: its settings as our keys, and its tensors under our paths."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ....assets import SPEAKERS, UNNAMED_SPEAKER
from ....audio.statistics import Statistics
from ....config.document import unflatten
from ....data.frontends.base import STATISTICS
from ....data.frontends.mel import TYPICAL_PROSODY
from ....errors import InputError
from ....pretrained.paddlespeech import tts
from ....pretrained.paddlespeech.model_types import FASTSPEECH2
from ....pretrained.paddlespeech.source import PaddleSpeechSource
from ....pretrained.settings import PaddleSpeechFormat
from ....tokenizers.table import TOKENS, write_table

_PHONES = "phone_id_map.txt"
_SPEAKERS = "speaker_id_map.txt"
_FIXED = {
    "model.encoder_type": "transformer",
    "model.decoder_type": "transformer",
    "model.positionwise_layer_type": "conv1d",
    "model.use_scaled_pos_enc": True,
    "model.use_batch_norm": True,
    "model.encoder_normalize_before": True,
    "model.decoder_normalize_before": True,
    "model.encoder_concat_after": False,
    "model.decoder_concat_after": False,
    "model.reduction_factor": 1,
    "model.tone_embed_dim": None,
}
# Our key -> its key, and its default.
_NETWORK: dict[str, tuple[str, Any]] = {
    "width": ("adim", 384),
    "heads": ("aheads", 4),
    "encoder_layers": ("elayers", 6),
    "decoder_layers": ("dlayers", 6),
    "feed_forward": ("eunits", 1536),
    "kernel": ("positionwise_conv_kernel_size", 1),
    "dropout": ("transformer_enc_dropout_rate", 0.1),
    "reduction": ("reduction_factor", 1),
    "paddlespeech.decoder_feed_forward": ("dunits", 1536),
    "paddlespeech.speaker_width": ("spk_embed_dim", None),
    "paddlespeech.speaker_mode": ("spk_embed_integration_type", "add"),
    "paddlespeech.postnet.layers": ("postnet_layers", 5),
    "paddlespeech.postnet.width": ("postnet_chans", 512),
    "paddlespeech.postnet.kernel": ("postnet_filts", 5),
    "paddlespeech.postnet.dropout": ("postnet_dropout_rate", 0.5),
    "paddlespeech.duration.dropout": ("duration_predictor_dropout_rate", 0.1),
}
for _part in ("duration", "pitch", "energy"):
    _NETWORK |= {
        f"paddlespeech.{_part}.layers": (f"{_part}_predictor_layers", 2),
        f"paddlespeech.{_part}.width": (f"{_part}_predictor_chans", 384),
        f"paddlespeech.{_part}.kernel": (f"{_part}_predictor_kernel_size", 3),
    }
for _part in ("pitch", "energy"):
    _NETWORK |= {
        f"paddlespeech.{_part}.dropout": (f"{_part}_predictor_dropout", 0.5),
        f"paddlespeech.{_part}.embedding_kernel": (f"{_part}_embed_kernel_size", 9),
        f"paddlespeech.{_part}.embedding_dropout": (f"{_part}_embed_dropout", 0.5),
        f"paddlespeech.{_part}.stop_gradient": (f"stop_gradient_from_{_part}_predictor", False),
    }

_RENAMES = {
    r"^encoder\.embed\.0\.weight": "embedding.weight",
    r"\.embed\.\d\.alpha": ".alpha",
    r"\.encoders\.": ".blocks.",
    r"\.after_norm\.": ".norm.",
    r"\.norm1\.": ".attention_norm.",
    r"\.norm2\.": ".convolution_norm.",
    r"\.self_attn\.linear_q\.": ".attention.query.",
    r"\.self_attn\.linear_k\.": ".attention.key.",
    r"\.self_attn\.linear_v\.": ".attention.value.",
    r"\.self_attn\.linear_out\.": ".attention.output.",
    r"\.feed_forward\.w_1\.": ".widen.",
    r"\.feed_forward\.w_2\.": ".narrow.",
    r"(?:_predictor\.conv|\.postnet)\.(\d+)\.0\.": r".convolutions.\1.",
    r"(?:_predictor\.conv|\.postnet)\.(\d+)\.[12]\.": r".norms.\1.",
    r"_predictor\.linear\.": ".output.",
    r"_embed\.0\.": ".embedding.",
    r"^feat_out\.": "output.",
    r"^spk_embedding_table\.": "speakers.",
    r"^spk_projection\.": "speaker_projection.",
}


class FastSpeech2Format(PaddleSpeechFormat):
    def recipe_keys(self, source: PaddleSpeechSource) -> dict[str, Any]:
        tts.require_values(source, _FIXED)
        text = _kind_of_text(tts.read_id_map(source.require(_PHONES)))
        data = tts.mel_keys(source) | {"text": text, "phone_set": "paddlespeech"}
        return {"data": data, "model": unflatten(tts.translate(source, "model.", _NETWORK))}

    def read_files(self, source: PaddleSpeechSource) -> dict[str, bytes]:
        mel_bins = self.recipe_keys(source)["data"]["mel_bins"]
        return {
            TOKENS: write_table(tts.read_id_map(source.require(_PHONES))),
            SPEAKERS: write_table(_speakers(source)),
            STATISTICS: _statistics(source, mel_bins).to_bytes(),
        }


FASTSPEECH2_FORMAT = FastSpeech2Format(FASTSPEECH2)


def _kind_of_text(phones: Sequence[str]) -> str:
    """The value of `data.text` that gives these phones. Cantonese has a sixth tone."""
    tones = {match[1] for phone in phones if (match := re.fullmatch(r"[a-z]+([1-6])", phone))}
    if tones:
        return "phones" if "6" in tones else "mandarin"
    return "english" if any(re.fullmatch(r"[A-Z]{2}[012]", phone) for phone in phones) else "phones"


def _speakers(source: PaddleSpeechSource) -> list[str]:
    if not source.config["model"].get("spk_embed_dim"):
        return [UNNAMED_SPEAKER]
    if not source.find(_SPEAKERS) and "spk_embedding_table.weight" not in source.read_weights():
        raise InputError(
            f"{source.name} is a voice-cloning model, which takes an embedding of the speaker and "
            "is not supported. Name a voice with a list of speakers."
        )
    return tts.read_id_map(source.require(_SPEAKERS))


def _statistics(source: PaddleSpeechSource, mel_bins: int) -> Statistics:
    mel = tts.read_statistics(source.require("speech_stats.npy"), mel_bins)
    pitch = source.find("pitch_stats.npy")
    energy = source.find("energy_stats.npy")
    if not (pitch and energy):  # PaddleSpeech synthesizes without them.
        return mel.join(TYPICAL_PROSODY)
    return mel.join(tts.read_statistics(pitch, 1)).join(tts.read_statistics(energy, 1))


def convert_weights(foreign: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Leaves out the speaker classifier, which only PaddleSpeech's own training uses."""
    weights = {
        tts.rename(name, _RENAMES): array
        for name, array in foreign.items()
        if not name.startswith("speaker_classifier.")
    }
    # It reads row 0 of each table as zeros, even where that row is a real speaker.
    for name in {"embedding.weight", "speakers.weight"} & weights.keys():
        weights[name] = np.concatenate([np.zeros_like(weights[name][:1]), weights[name][1:]])
    # It scales a speaker's vector to length 1 at each use. Doing that once gives the same voice,
    # and lets a vector of zeros be trained.
    speakers = weights.get("speakers.weight")
    if speakers is not None:
        lengths = np.linalg.norm(speakers, axis=1, keepdims=True)
        weights["speakers.weight"] = speakers / np.maximum(lengths, 1e-12)
    return weights
