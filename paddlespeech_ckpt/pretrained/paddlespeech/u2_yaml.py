"""PaddleSpeech's YAML files for U2, as our keys."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...config.document import flatten
from ...errors import InputError

# Its key -> the only value that we build, which is also its default.
_FIXED = {
    "encoder_conf.input_layer": "conv2d",
    "encoder_conf.pos_enc_layer_type": "rel_pos",
    "encoder_conf.activation_type": "swish",
    "encoder_conf.macaron_style": True,
    "encoder_conf.use_cnn_module": True,
    "encoder_conf.normalize_before": True,
    "encoder_conf.concat_after": False,
    "decoder_conf.input_layer": "embed",
    "decoder_conf.normalize_before": True,
    "decoder_conf.concat_after": False,
}
# Our key -> its key, and its default.
_NETWORK = {
    "model.width": ("encoder_conf.output_size", 256),
    "model.heads": ("encoder_conf.attention_heads", 4),
    "model.layers": ("encoder_conf.num_blocks", 6),
    "model.feed_forward": ("encoder_conf.linear_units", 2048),
    "model.kernel": ("encoder_conf.cnn_module_kernel", 15),
    "model.conv_norm": ("encoder_conf.cnn_module_norm", "batch_norm"),
    "model.causal": ("encoder_conf.causal", False),
    "model.dynamic_chunks": ("encoder_conf.use_dynamic_chunk", False),
    "model.dynamic_left_chunks": ("encoder_conf.use_dynamic_left_chunk", False),
    "model.dropout": ("encoder_conf.dropout_rate", 0.1),
    "model.decoder_layers": ("decoder_conf.num_blocks", 6),
    "model.decoder_heads": ("decoder_conf.attention_heads", 4),
    "model.decoder_feed_forward": ("decoder_conf.linear_units", 2048),
    "model.ctc_weight": ("model_conf.ctc_weight", 0.5),
    "model.label_smoothing": ("model_conf.lsm_weight", 0.0),
}
# Our key -> its key, and the unit that our value has.
_TRAINING = {
    "seed": ("seed", None),
    "optimizer.lr": ("optim_conf.lr", None),
    "optimizer.weight_decay": ("optim_conf.weight_decay", None),
    "optimizer.clip_norm": ("global_grad_clip", None),
    "train.stop": ("n_epoch", "epochs"),
    "train.microbatches": ("accum_grad", None),
    "train.log_every": ("log_interval", "steps"),
    "checkpoint.keep_best": ("checkpoint.kbest_n", None),
    "checkpoint.keep_latest": ("checkpoint.latest_n", None),
}
_UNITS = {"char": "characters", "spm": "sentencepiece", "word": "words"}
_METHODS = {
    "ctc_greedy_search": "greedy",
    "ctc_prefix_beam_search": "beam",
    "attention_rescoring": "rescore",
    "attention": "attention",
}
# The keys that change nothing at these values.
_NEUTRAL = {
    "selfattention_layer_type": "rel_selfattn",
    "cmvn_file_type": "json",
    "stride_ms": 10,
    "window_ms": 25,
    "lr_decay": 1,
}
_HINTS = {
    "batch_size": "set data.batch_seconds",
    "maxlen_in": "set data.batch_seconds",
    "vocab_filepath": "the tokens are learned, or come with model.pretrained",
    "spm_model_prefix": "the pieces are learned, or come with model.pretrained",
    "cmvn_json.cmvn_path": "the statistics are measured, or come with model.pretrained",
    "fbank_kaldi.dither": "data.distortion adds noise",
    "time_warp.max_time_warp": "data.spec_augment.time_warp is a share",
    "use_amp": "set train.precision",
    "preprocess_config": "the file was not found",
}


def steps_of(preprocessing: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The options of each step of a `preprocess.yaml`, by its type."""
    process = preprocessing.get("process") or []
    if not isinstance(process, list):
        raise InputError(
            f"'process: {process!r:.60}' of the model's preprocess.yaml is not a list of steps. "
            "Copy the file that the model was trained with."
        )
    steps = (step for step in process if isinstance(step, dict))
    return {str(s.get("type")): {k: v for k, v in s.items() if k != "type"} for s in steps}


class YamlConversion:
    """Takes PaddleSpeech's keys one by one, and so knows which are left.

    Args:
        path: its YAML file, for messages and relative paths.
        config: the values in that file.
        preprocessing: those in the `preprocess.yaml` that it names.
    """

    def __init__(
        self, path: Path, config: Mapping[str, Any], preprocessing: Mapping[str, Any]
    ) -> None:
        self._path = path
        self._steps = steps_of(preprocessing)
        own = {k: v for k, v in config.items() if not (self._steps and k == "preprocess_config")}
        self._left = dict(flatten(own | self._steps))

    def model_keys(self) -> dict[str, Any]:
        """The dotted keys on which the meaning of the weights depends."""
        for key, value in _FIXED.items():
            self._require(key, value)
        take = self._left.pop
        take("encoder", None)
        keys = {ours: take(theirs, default) for ours, (theirs, default) in _NETWORK.items()}
        if take("decoder", None) == "bitransformer":
            keys["model.reverse_layers"] = take("decoder_conf.r_num_blocks", 0)
            keys["model.reverse_weight"] = take("model_conf.reverse_weight", 0)
        if size := take("encoder_conf.static_chunk_size", 0):
            keys |= {"model.dynamic_chunks": True, "decode.chunk_size": size}
        units = str(take("unit_type", "char"))
        return keys | {"data.tokens": _UNITS.get(units, units)} | self.feature_keys()

    def feature_keys(self) -> dict[str, Any]:
        if self._steps and "fbank_kaldi" not in self._steps:
            raise InputError(
                f"{self._path}: its features are made by {', '.join(self._steps)}. Only a U2 that "
                "reads fbank_kaldi is supported."
            )
        rate = self._left.pop("fbank_kaldi.fs", 16000)
        self._require("fbank_kaldi.n_shift", rate // 100, 160)
        self._require("fbank_kaldi.win_length", rate // 40, 400)
        bins = self._left.pop("fbank_kaldi.n_mels", self._left.pop("feat_dim", 80))
        return {"data.sample_rate": rate, "data.mel_bins": bins}

    def augmentation_keys(self) -> dict[str, Any]:
        keys = {}
        for axis, width in (("freq", "F"), ("time", "T")):
            step = f"{axis}_mask"
            prefix = f"data.spec_augment.{axis}"
            if step in self._steps:
                keys[f"{prefix}_masks"] = self._left.pop(f"{step}.n_mask", 2)
                keys[f"{prefix}_width"] = self._left.pop(f"{step}.{width}", 30)
            elif self._steps:
                keys[f"{prefix}_masks"] = 0
        if "time_mask" in self._steps:  # Its masks have no limit but their width.
            keys["data.spec_augment.time_share"] = 1
        return keys

    def training_keys(self, root: Path) -> dict[str, Any]:
        """`root` is the folder from which PaddleSpeech would be started."""
        left = self._left
        keys = dict[str, Any]()
        for split in ("train", "dev", "test"):
            if manifest := left.pop(f"{split}_manifest", None):
                keys[f"data.{split}"] = str(root / manifest)
        for ours, (theirs, unit) in _TRAINING.items():
            value = left.pop(theirs, None)
            if value is not None:
                keys[ours] = f"{value} {unit}" if unit else value
        if keys.get("optimizer.clip_norm") == 0:
            keys["optimizer.clip_norm"] = None
        if left.get("optim") in ("adam", "adamw"):
            keys |= {"optimizer.name": left.pop("optim"), "optimizer.betas": [0.9, 0.999]}
        if left.get("scheduler") == "warmuplr":
            del left["scheduler"]
            warmup = left.pop("scheduler_conf.warmup_steps", 25000)
            keys |= {"schedule.name": "noam", "schedule.warmup": f"{warmup} steps"}
        return keys

    def decoding_keys(self, prefix: str) -> dict[str, Any]:
        """`prefix` is `decode.` in a release's file, and empty in a `decode.yaml`."""
        left = self._left
        keys = dict[str, Any]()
        if left.get(f"{prefix}decoding_method") in _METHODS:
            keys["decode.method"] = _METHODS[left.pop(f"{prefix}decoding_method")]
        weight = left.pop(f"{prefix}ctc_weight", None)
        if weight is not None:
            # It adds the weighted CTC score to the decoder's, and we mix the two.
            keys["decode.attention_weight"] = round(1 / (1 + float(weight)), 4)
        for ours, theirs in (
            ("beam_size", "beam_size"),
            ("chunk_size", "decoding_chunk_size"),
            ("left_chunks", "num_decoding_left_chunks"),
        ):
            value = left.get(prefix + theirs)
            if isinstance(value, int) and value:  # A negative number stands for no limit.
                keys[f"decode.{ours}"] = value if value > 0 else None
                del left[prefix + theirs]
        return keys

    def left_over(self, keys: Mapping[str, Any]) -> list[str]:
        """A line for each key that was not taken, unless `keys` have its effect anyway."""

        def has_effect(key: str, value: Any) -> bool:
            name = key.rpartition(".")[2]
            if name in ("dropout_rate", "positional_dropout_rate"):
                return value != keys.get("model.dropout")
            return bool(value) and value != _NEUTRAL.get(name) and name != "inplace"

        return [
            f"{key}: {textwrap.shorten(str(value), 60)}"
            + (f" ({_HINTS[key]})" if key in _HINTS else "")
            for key, value in self._left.items()
            if has_effect(key, value)
        ]

    def _require(self, key: str, value: Any, default: Any = None) -> None:
        found = self._left.pop(key, default or value)
        if found != value:
            raise InputError(
                f"{self._path}: {key} is {found}. Only a U2 Conformer with {value} there is "
                "supported."
            )
