"""The shape of a pretrained Whisper, as its config.json gives it."""

import json
from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, PositiveInt, ValidationError

from ...errors import InputError
from ...pretrained.hub.source import CONFIG
from ...pretrained.settings import PREFIX

SAMPLE_RATE = 16000
WINDOW_SECONDS = 30
FRAMES_PER_SECOND = 100  # of the features; the encoder halves it
WINDOW_FRAMES = WINDOW_SECONDS * FRAMES_PER_SECOND
MAX_TOKENS = 448  # in the decoder, with the prompt
MAX_TEXT_TOKENS = MAX_TOKENS - 4  # The longest prompt has four tokens.
MAX_PROMPT_TOKENS = MAX_TOKENS // 2 - 1  # of an earlier text, as in pretraining


class Architecture(BaseModel, frozen=True):
    """The names are those of transformers. A `Literal` is the same in every published size."""

    d_model: PositiveInt
    num_mel_bins: PositiveInt
    vocab_size: PositiveInt
    encoder_layers: PositiveInt
    encoder_attention_heads: PositiveInt
    encoder_ffn_dim: PositiveInt
    decoder_layers: PositiveInt
    decoder_attention_heads: PositiveInt
    decoder_ffn_dim: PositiveInt
    max_source_positions: Literal[1500] = 1500
    max_target_positions: Literal[448] = 448
    activation_function: Literal["gelu"] = "gelu"
    scale_embedding: Literal[False] = False
    tie_word_embeddings: Literal[True] = True

    @classmethod
    def read(cls, files: Mapping[str, bytes]) -> "Architecture":
        """The architecture in a run's or a bundle's `files`."""
        try:
            return cls.model_validate(json.loads(files[PREFIX + CONFIG]))
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"the {CONFIG} of model.pretrained describes a form of Whisper that is not "
                f"supported ({first['loc'][0]}: {first['msg']}). Name a model with the layers of "
                "OpenAI's."
            ) from None
