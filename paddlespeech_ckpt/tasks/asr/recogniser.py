"""A trained recogniser, ready to use."""

import os
from typing import TYPE_CHECKING

import paddle

from ...audio.io import read_audio

if TYPE_CHECKING:
    from .task import AsrTask


class Recogniser:
    def __init__(self, task: "AsrTask", model: paddle.nn.Layer) -> None:
        self.task = task
        self.model = model

    def transcribe(self, audio: str | os.PathLike[str]) -> str:
        samples = read_audio(os.fspath(audio), self.task.data.sample_rate)
        features = self.task.statistics.normalise(self.task.extractor()(samples))
        like = self.model.parameters()[0]
        with paddle.no_grad():
            inputs = paddle.to_tensor(features[None], like.dtype, like.place)
            lengths = paddle.to_tensor([len(features)], place=like.place)
            return self.task.greedy(*self.model(inputs, lengths))[0]
