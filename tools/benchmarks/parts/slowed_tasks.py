"""Recognisers that are slow on purpose, each in one way."""

import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from paddlespeech_ckpt import AsrTask
from paddlespeech_ckpt.data.utterance import Utterance
from paddlespeech_ckpt.fault_points import Point, listen
from paddlespeech_ckpt.process.environment import rank


class SlowLoader(AsrTask):
    def example(self, utterance: Utterance, features: np.ndarray, rng: Any) -> dict[str, Any]:
        if rng:
            time.sleep(0.2)
        return super().example(utterance, features, rng)


class MuchPadding(AsrTask):
    """Its batches mix all lengths."""

    def batched_seconds(self, utterance: Utterance) -> float:
        return 2.0


class SlowRank(AsrTask):
    def loss(self, model: Any, batch: dict[str, Any]) -> Any:
        if rank() == 1 and batch.get("step"):
            time.sleep(1)
        return super().loss(model, batch)


class SlowDisk(AsrTask):
    def extensions(self) -> Iterable[Any]:
        listen(Point.WRITE_MANIFEST, lambda context: time.sleep(5))
        return ()
