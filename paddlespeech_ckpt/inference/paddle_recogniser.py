"""A recogniser whose network Paddle runs."""

from collections.abc import Sequence

import numpy as np
import paddle
from paddle import nn

from ..data.batching.batch import Batch, collate
from ..decoding.settings import SegmentKeys
from ..devices.device import current, input_for
from ..models.ctc.task import CtcTask
from ..tasks.asr import AsrTask
from ..text.transcript import Transcript
from .recogniser import Recogniser
from .stream import StreamingModel


def paddle_recogniser(task: AsrTask, network: nn.Layer) -> Recogniser:
    """Return the recogniser that decodes with `task`, and streams if the network can."""

    @paddle.no_grad()
    def decode(
        features: Sequence[np.ndarray], languages: Sequence[str | None], with_words: bool
    ) -> list[Transcript]:
        arrays = collate([{"features": task.normalise(matrix)} for matrix in features])
        batch: Batch = {name: input_for(network, array) for name, array in arrays.items()}
        if task.language_choice:
            batch["languages"] = languages
        return task.transcripts(network, batch, with_times=with_words)

    streaming = None
    if isinstance(task, CtcTask) and (chunking := task.chunking()):
        encoder = task.chunk_encoder(network)
        settings = task.recipe.section("decode", SegmentKeys)
        streaming = StreamingModel(encoder, chunking, task.assets, task.search, settings)
    return Recogniser(
        network,
        task.recipe,
        task.assets.frontend,
        decode,
        streaming,
        current().is_out_of_memory,
        task.key_to_save_memory,
        task.language_choice,
    )
