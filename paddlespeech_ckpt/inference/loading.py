"""Opens any model for use: a bundle, a run, a pretrained model, or an ONNX export."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..audio.io import resample
from ..audio.recordings import Recording, name_of, read_recording
from ..errors import InputError
from ..recipe.trust import trusting_code
from ..tasks.base import Task
from .bundle import open_model, read_bundle, task_of
from .onnx_folder import is_onnx_export, open_export
from .pretrained_models import names_a_pretrained_model, untuned_task
from .usable import for_inference, for_onnx


def load_model(
    path: str | os.PathLike[str],
    device: str = "auto",
    dtype: str = "float32",
    trust_code: bool = False,
) -> Any:
    """Return a model that is ready to use: a recogniser, a voice or a vocoder.

    Args:
        path: a bundle, a run, an ONNX export, or a pretrained model by its name.
        device: auto, cpu, gpu or gpu:N. It becomes Paddle's current device.
        dtype: float32 or float64, or on a GPU float16 or bfloat16.
        trust_code: whether a model with a task of its own may import the code that it names.
            A task that you have trained on this machine needs no permission.
    """
    with trusting_code(trust_code):
        return open_for_inference(Path(path), device, dtype)[1]


def load_frontend(
    path: str | os.PathLike[str], trust_code: bool = False
) -> Callable[..., np.ndarray]:
    """Return the function from audio to a model's normalised features [frames, bins].

    It takes `audio` and `sample_rate` as a recogniser's `transcribe` does. The arguments are those
    of `load_model`.
    """
    with trusting_code(trust_code):
        task = _task_without_model(Path(path))

    def frontend(audio: Recording, sample_rate: int | None = None) -> np.ndarray:
        rate = task.data.sample_rate
        with read_recording(audio, rate if sample_rate is None else sample_rate, None) as opened:
            blocks = list(opened.blocks)
        if not blocks:
            raise InputError(f"{name_of(audio)}: it has no samples. Give a recording.")
        samples = resample(np.concatenate(blocks), opened.rate, rate)
        return task.normalise(task.assets.frontend.extract(samples))

    return frontend


def _task_without_model(path: Path) -> Task:
    if is_onnx_export(path):
        return open_export(path)[0]
    if names_a_pretrained_model(path):
        return untuned_task(str(path))
    return task_of(read_bundle(path), path)


def open_for_inference(
    path: Path, device: str = "auto", dtype: str = "float32", overrides: Sequence[str] = ()
) -> tuple[Task, Any]:
    """Return the task of a model, and what `load_model` returns for it."""
    if not is_onnx_export(path):
        task, model = open_model(path, device, dtype, overrides)
        return task, for_inference(task, model)
    if device not in ("auto", "cpu") or dtype != "float32":
        raise InputError(
            f"{path} is an ONNX export, which runs on the CPU in float32. For {device} and "
            f"{dtype}, name the run or the bundle."
        )
    task, graphs = open_export(path, overrides)
    return task, for_onnx(task, graphs)
