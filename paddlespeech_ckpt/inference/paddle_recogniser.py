"""A recogniser whose network Paddle runs."""

from collections.abc import Sequence

import numpy as np
import paddle
from paddle import nn

from ..data.batching.batch import collate
from ..decoding.settings import SegmentKeys
from ..devices.device import input_for
from ..models.ctc.task import CtcTask
from ..tasks.asr import AsrTask
from ..text.transcript import Transcript
from .recogniser import Recogniser
from .stream import StreamingModel


def paddle_recogniser(task: AsrTask, network: nn.Layer) -> Recogniser:
    """Return the recogniser that decodes with `task`, and streams if the network can."""
    frontend = task.assets.frontend

    @paddle.no_grad()
    def decode(features: Sequence[np.ndarray], with_words: bool) -> list[Transcript]:
        arrays = collate([{"features": task.normalise(matrix)} for matrix in features])
        batch = {name: input_for(network, array) for name, array in arrays.items()}
        return task.transcripts(network, batch, with_times=with_words)

    return Recogniser(network, task.recipe, frontend, decode, _streaming_model(task, network))


def _streaming_model(task: AsrTask, network: nn.Layer) -> StreamingModel | None:
    if not isinstance(task, CtcTask):
        return None
    chunking = task.chunking()
    if not chunking:
        return None
    settings = task.recipe.section("decode", SegmentKeys)
    return StreamingModel(task.chunk_encoder(network), chunking, task.assets, task.search, settings)
