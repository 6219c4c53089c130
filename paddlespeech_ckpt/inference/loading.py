"""Opens any model for use: a bundle, a run, a pretrained model, or an ONNX export."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..recipe.trust import trusting_code
from ..tasks.base import Task
from .bundle import open_model
from .onnx_folder import is_onnx_export, open_export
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
