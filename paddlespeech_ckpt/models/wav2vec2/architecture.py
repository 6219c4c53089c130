"""The shape of a pretrained wav2vec2, and the other small files that come with it."""

import json
import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError, model_validator

from ...errors import InputError
from ...pretrained.hub.adapter import AdapterSource
from ...pretrained.hub.source import CONFIG
from ...pretrained.settings import ORIGIN, PREFIX, PretrainedFormat

VOCABULARY = "vocab.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
SPECIAL_TOKENS = "special_tokens_map.json"
PREPROCESSOR = "preprocessor_config.json"
PROCESSOR = "processor_config.json"  # transformers 5 nests the preprocessor's keys in this file
CTC_CLASS = "Wav2Vec2ForCTC"


class _Format(PretrainedFormat):
    def read_files(self, source: Any) -> dict[str, bytes]:
        files = super().read_files(source)
        if isinstance(source, AdapterSource):
            files[PREFIX + CONFIG] = json.dumps(_config_with_adapter(source)).encode()
        return files


def _config_with_adapter(source: AdapterSource) -> dict[str, Any]:
    """An adapter for a new language brings an output layer that its base's config does not tell."""
    output = source.read_weights().get("lm_head.weight")
    old = source.base.read_weights().get("lm_head.weight")
    if output is None or not output.shape or (old is not None and old.shape == output.shape):
        return source.config
    if not source.own_files.find(VOCABULARY):
        raise InputError(
            f"the adapter {source.name} has an output layer for {len(output)} tokens of its own, "
            f"and no {VOCABULARY}. Save its tokenizer into the same folder."
        )
    changes: dict[str, Any] = {"architectures": [CTC_CLASS], "vocab_size": len(output)}
    if not source.own_files.find(CONFIG):
        changes["pad_token_id"] = None  # The tokenizer's files tell it.
    return source.config | changes


FORMAT = _Format(
    "wav2vec2", optional=(VOCABULARY, TOKENIZER_CONFIG, SPECIAL_TOKENS, PREPROCESSOR, PROCESSOR)
)


def read_json(files: Mapping[str, bytes], name: str) -> dict[str, Any]:
    """One of the pretrained model's JSON files. It is empty if the model has no such file."""
    content = json.loads(files.get(PREFIX + name, b"{}"))
    if not isinstance(content, dict):
        raise InputError(f"{name} of {model_name(files)} holds no keys. Download it again.")
    return content


def model_name(files: Mapping[str, bytes]) -> str:
    """What `model.pretrained` said when `files` were fetched."""
    return json.loads(files[ORIGIN])["name"]


class Architecture(BaseModel):
    """The keys of config.json that decide what the network computes, with their usual defaults."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    architectures: tuple[str, ...] | None = None
    conv_dim: tuple[PositiveInt, ...] = (512,) * 7
    conv_kernel: tuple[PositiveInt, ...] = (10, 3, 3, 3, 3, 2, 2)
    conv_stride: tuple[PositiveInt, ...] = (5, 2, 2, 2, 2, 2, 2)
    conv_bias: bool = False
    feat_extract_norm: Literal["group", "layer"] = "group"
    do_stable_layer_norm: bool = False
    hidden_size: PositiveInt = 768
    intermediate_size: PositiveInt = 3072
    num_attention_heads: PositiveInt = 12
    num_hidden_layers: PositiveInt = 12
    num_conv_pos_embeddings: PositiveInt = 128
    num_conv_pos_embedding_groups: PositiveInt = 16
    layer_norm_eps: float = 1e-5
    vocab_size: PositiveInt | None = 32
    pad_token_id: int | None = 0
    mask_time_prob: float = 0.05
    mask_feature_prob: float = 0.0
    # Other values of these keys describe networks that are not built here.
    feat_extract_activation: Literal["gelu"] = "gelu"
    hidden_act: Literal["gelu"] = "gelu"
    add_adapter: Literal[False] = False
    adapter_attn_dim: None = None

    @model_validator(mode="after")
    def _sizes_agree(self) -> "Architecture":
        if not len(self.conv_dim) == len(self.conv_kernel) == len(self.conv_stride) > 0:
            raise ValueError("conv_dim, conv_kernel and conv_stride differ in length")
        for parts in (self.num_attention_heads, self.num_conv_pos_embedding_groups):
            if self.hidden_size % parts:
                raise ValueError(f"hidden_size is not a multiple of {parts}")
        if self.vocab_size and (self.pad_token_id or 0) >= self.vocab_size:
            raise ValueError("pad_token_id lies outside vocab_size")
        return self

    @classmethod
    def read(cls, files: Mapping[str, bytes]) -> "Architecture":
        """The architecture in a run's pretrained `files`."""
        try:
            return cls.model_validate(read_json(files, CONFIG))
        except ValidationError as error:
            first = error.errors()[0]
            setting = f"{first['loc'][0]} is {first['input']!r}; " if first["loc"] else ""
            raise InputError(
                f"{CONFIG} of {model_name(files)} describes a form of wav2vec2 that is not "
                f"supported ({setting}{first['msg'].lower()}). Name a base, large or XLS-R model."
            ) from None

    @property
    def has_ctc_output(self) -> bool:
        """False for a model that has only been pre-trained, even if it comes with a vocabulary."""
        return not self.architectures or CTC_CLASS in self.architectures

    def hop(self, first_layer: int = 0) -> int:
        """How many inputs of a convolution lie between one frame and the next."""
        return math.prod(self.conv_stride[first_layer:])

    def span(self, first_layer: int = 0) -> int:
        """How many inputs of a convolution one frame is made from."""
        span = 1
        for layer in reversed(range(first_layer, len(self.conv_dim))):
            span = (span - 1) * self.conv_stride[layer] + self.conv_kernel[layer]
        return span

    def frames(self, samples: int) -> int:
        """How many frames so many samples give."""
        return (samples - self.span()) // self.hop() + 1
