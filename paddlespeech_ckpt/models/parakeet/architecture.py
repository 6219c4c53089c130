"""The shape of a pretrained Parakeet, as its config.json gives it."""

import json
from collections.abc import Mapping
from typing import Literal, cast

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError, model_validator

from ...errors import InputError
from ...pretrained.hub.source import CONFIG
from ...pretrained.settings import PREFIX
from ..transducer.settings import Head, Shape

SAMPLE_RATE = 16000
SUBSAMPLING = 8


class _Encoder(BaseModel):
    """The names are those of transformers. A `Literal` is the same in every published model."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    hidden_size: PositiveInt = 1024
    num_hidden_layers: PositiveInt = 24
    num_attention_heads: PositiveInt = 8
    intermediate_size: PositiveInt = 4096
    conv_kernel_size: PositiveInt = 9
    num_mel_bins: PositiveInt = 80
    subsampling_conv_channels: PositiveInt = 256
    attention_bias: bool = True
    convolution_bias: bool = True
    scale_input: bool = True
    hidden_act: Literal["silu"] = "silu"
    subsampling_factor: Literal[8] = 8
    subsampling_conv_kernel_size: Literal[3] = 3
    subsampling_conv_stride: Literal[2] = 2


class Architecture(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, protected_namespaces=())

    model_type: Literal["parakeet_ctc", "parakeet_rnnt", "parakeet_tdt"]
    encoder_config: _Encoder
    vocab_size: PositiveInt
    pad_token_id: int
    blank_token_id: int | None = None
    decoder_hidden_size: PositiveInt = 640
    num_decoder_layers: PositiveInt = 2
    durations: tuple[int, ...] = (0, 1, 2, 3, 4)
    hidden_act: Literal["relu"] = "relu"

    @model_validator(mode="after")
    def _is_supported(self) -> "Architecture":
        if self.durations != tuple(range(max(2, len(self.durations)))):
            raise ValueError("durations have to count up from 0")
        if not 0 <= self.blank < self.vocab_size:
            raise ValueError("the blank lies outside vocab_size")
        return self

    @classmethod
    def read(cls, files: Mapping[str, bytes]) -> "Architecture":
        """The architecture in a run's or a bundle's `files`."""
        try:
            return cls.model_validate(json.loads(files[PREFIX + CONFIG]))
        except ValidationError as error:
            first = error.errors()[0]
            key = "".join(f"{part}: " for part in first["loc"][-1:])
            raise InputError(
                f"the {CONFIG} of model.pretrained describes a form of Parakeet that is not "
                f"supported ({key}{first['msg']}). Name a model with the layers of NVIDIA's."
            ) from None

    @property
    def head(self) -> Head:
        return cast(Head, self.model_type.removeprefix("parakeet_"))

    @property
    def blank(self) -> int:
        if self.head == "ctc":
            return self.pad_token_id
        return self.vocab_size - 1 if self.blank_token_id is None else self.blank_token_id

    @property
    def shape(self) -> Shape:
        encoder = self.encoder_config
        return Shape(
            self.head,
            encoder.num_mel_bins,
            encoder.hidden_size,
            encoder.num_attention_heads,
            encoder.num_hidden_layers,
            encoder.intermediate_size,
            encoder.conv_kernel_size,
            SUBSAMPLING,
            encoder.subsampling_conv_channels,
            self.decoder_hidden_size,
            self.num_decoder_layers,
            durations=len(self.durations) if self.head == "tdt" else 0,
            has_batch_norm=True,
            has_bias=encoder.attention_bias,
            has_convolution_bias=encoder.convolution_bias,
            scales_input=encoder.scale_input,
        )
