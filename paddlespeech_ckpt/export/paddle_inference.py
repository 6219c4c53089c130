"""A model for Paddle Inference, checked against the live one before it gets its name."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from ..files import fsync, move_into_place, partial_folder, real_path
from ..tasks.base import Task
from .checks import check_export, live_cases, raise_if_full, save_program
from .inference_program import avoid_onednn_faults


def export_for_inference(task: Task, model: Any, files: Mapping[str, bytes], out: Path) -> None:
    cases = live_cases(model, task.export_inputs)
    out = real_path(out)
    with partial_folder(out) as partial:
        try:
            save_program(model, cases, partial / "model")
            program = partial / "model.pdmodel"  # as Paddle 2.6 names it
            if not program.exists():
                program = partial / "model.json"
            avoid_onednn_faults(program)
            predictor = load_predictor(program)
        except Exception:
            raise_if_full(partial)
            raise
        check_export("the exported model", functools.partial(predict, predictor), cases)
        for name, content in files.items():
            (partial / name).parent.mkdir(exist_ok=True)
            (partial / name).write_bytes(content)
        for path in partial.rglob("*"):
            fsync(path)
        move_into_place(partial, out)


def load_predictor(program: Path) -> Any:
    """Load an export with Paddle Inference's default config, as its users do."""
    config = paddle.inference.Config(str(program), str(program.with_suffix(".pdiparams")))
    config.disable_glog_info()
    return paddle.inference.create_predictor(config)


def predict(predictor: Any, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    for name, array in inputs.items():
        predictor.get_input_handle(name).copy_from_cpu(array)
    predictor.run()
    return [
        predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()
    ]
