"""A recogniser whose network Paddle runs."""

from collections.abc import Sequence

import numpy as np
from paddle import nn

from ..data.batching.batch import collate
from ..decoding.settings import SegmentKeys
from ..devices.device import input_for
from ..models.base import AsrModel, Decoder
from ..models.ctc.model import CtcModel
from ..text.transcript import Transcript
from .recogniser import Recogniser
from .stream import StreamingModel


def paddle_recogniser(definition: AsrModel, network: nn.Layer, decoder: Decoder) -> Recogniser:
    recipe, frontend = definition.recipe, definition.assets.frontend

    def decode(features: Sequence[np.ndarray], with_words: bool) -> list[Transcript]:
        arrays = collate([{"features": frontend(matrix)} for matrix in features])
        batch = {name: input_for(network, array) for name, array in arrays.items()}
        return decoder(network, batch, with_times=with_words)

    streaming = None
    if isinstance(definition, CtcModel) and (chunking := definition.chunking()):
        encoder, settings = definition.chunk_encoder(network), recipe.section("decode", SegmentKeys)
        streaming = StreamingModel(
            encoder, chunking, definition.assets, definition.search, settings
        )
    return Recogniser(network, recipe, frontend, decode, streaming)
