"""A model for ONNX Runtime, checked against the live one before it gets its name."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..devices.onnx_session import Session
from ..errors import RunError
from ..files import move_into_place, partial_folder, real_path
from ..inference import onnx_folder
from ..recipe.loading import CONFIG
from ..tasks.base import Task
from ..terminal import log
from .checks import Case, check_export, live_cases
from .int8 import quantise
from .onnx_conversion import convert, require_converter


def export_to_onnx(task: Task, model: Any, out: Path, is_int8: bool = False) -> None:
    """Write the folder `out` from a `model` on the CPU. See `onnx_folder` for what it holds."""
    graphs = task.onnx_graphs(model)
    require_converter()
    cases = {name: live_cases(graph.layer, graph.inputs) for name, graph in graphs.items()}
    about = {
        "format_version": onnx_folder.FORMAT_VERSION,
        "sample_rate": task.recipe.data.sample_rate,
    }
    out = real_path(out)
    with partial_folder(out) as partial:
        for name, graph in graphs.items():
            converted = convert(graph, cases[name], about, scratch=partial)
            with _written(converted, partial / name) as session:
                check_export(name, session, cases[name])
            if is_int8:
                weights = {parameter.name for parameter in graph.layer.parameters()}
                with _written(quantise(converted, weights, partial), partial / name) as session:
                    _check_int8(name, session, cases[name])
        onnx_folder.complete(partial, _files_of(task), is_int8)
        move_into_place(partial, out, last=onnx_folder.MANIFEST)


@contextmanager
def _written(converted: Any, path: Path) -> Iterator[Session]:
    """Write a graph and open it. ONNX Runtime's errors become a `RunError`."""
    path.write_bytes(converted.SerializeToString())
    try:
        yield Session(path)
    except Exception as error:  # They have no base class of their own.
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        raise RunError(f"ONNX Runtime cannot run the converted {path.name}: {error}") from None


def _files_of(task: Task) -> dict[str, bytes]:
    # A stored model's `decoding_files` are all of its files. A pretrained one has no recipe yet.
    assets = {CONFIG: task.recipe.as_yaml().encode(), **task.assets.decoding_files}
    assets |= task.assets.files()
    return {f"{onnx_folder.ASSETS}/{name}": assets[name] for name in assets} | task.onnx_files()


def _check_int8(name: str, session: Session, cases: list[Case]) -> None:
    """Rounding may move a voice's frames or a vocoder's phases, so no tolerance fits all."""
    for case in cases:
        if not all(np.isfinite(output).all() for output in session(case.inputs)):
            raise RunError(f"in int8, {name} gives NaN or infinity. Export it without --int8.")
    log.info("%s is now in int8. That changes its output a little: try it on your data.", name)
