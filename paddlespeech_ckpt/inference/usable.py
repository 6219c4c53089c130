"""Makes a Recogniser, a Voice or a Vocoder of a task and its Paddle layer or ONNX graphs."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..devices.onnx_session import Session
from ..tasks.asr import AsrTask
from ..tasks.base import Task
from ..tasks.graph import MAIN_GRAPH
from ..tasks.tts import TtsTask
from ..tasks.vocoder import VocoderTask
from .onnx_recogniser import onnx_recogniser
from .vocoder import Vocoder
from .voice import Voice


def for_inference(task: Task, model: Any) -> Any:
    """What `load_model` returns for a Paddle layer. For a plain `Task`, that is the layer."""
    if isinstance(task, AsrTask):
        from .paddle_recogniser import paddle_recogniser

        return paddle_recogniser(task, model)
    if isinstance(task, TtsTask):
        speak = functools.partial(task.synthesize, model)
        return Voice(model, speak, task.assets, task.data, task.interface.makes_samples)
    if isinstance(task, VocoderTask):
        return Vocoder(task.data.mel(), model, functools.partial(_run_layer, model))
    return model


def for_onnx(task: Task, graphs: Mapping[str, Session]) -> Any:
    """What `load_model` returns for an ONNX export. It does not import Paddle."""
    if isinstance(task, AsrTask):
        return onnx_recogniser(task.recipe, task.assets, graphs)
    graph = graphs[MAIN_GRAPH]
    if isinstance(task, TtsTask):
        speak = functools.partial(_speak_with_graph, task, graph)
        return Voice(graph, speak, task.assets, task.data, task.interface.makes_samples)
    if isinstance(task, VocoderTask):
        return Vocoder(task.data.mel(), graph, functools.partial(_vocode_with_graph, graph))
    return graph


def _run_layer(model: Any, array: np.ndarray) -> np.ndarray:
    import paddle

    from ..devices.device import input_for

    with paddle.no_grad():
        return model(input_for(model, array)).astype("float32").numpy()


def _speak_with_graph(
    task: TtsTask, graph: Session, symbols: Sequence[str], speaker: int, speed: float, pitch: float
) -> np.ndarray:
    inputs = task.interface.inputs(symbols, speaker, speed, pitch)
    return task.interface.result(graph(inputs)[0])


def _vocode_with_graph(graph: Session, log_mel: np.ndarray) -> np.ndarray:
    return graph({"log_mel": log_mel.astype(np.float32)})[0]
