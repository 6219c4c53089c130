"""A model for ONNX Runtime, checked against the live one before it gets its name."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..devices.onnx_session import Session, import_onnxruntime
from ..errors import RunError
from ..extras import import_extra
from ..files import move_into_place, partial_folder, real_path
from ..inference import onnx_folder
from ..recipe.loading import CONFIG
from ..tasks.base import Task
from ..tasks.graph import Graph
from ..terminal import log
from .checks import Case, check_export, live_cases
from .int8 import quantise
from .onnx_conversion import convert, require_converter


def export_to_onnx(task: Task, model: Any, out: Path, is_int8: bool = False) -> None:
    """Write the folder `out` from a `model` on the CPU. See `onnx_folder` for what it holds."""
    graphs = task.onnx_graphs(model)
    if not all(graph.write for graph in graphs.values()):
        require_converter()
    import_extra("onnx", "onnx", "--format onnx")
    import_onnxruntime()
    cases = {name: live_cases(graph.layer, graph.inputs) for name, graph in graphs.items()}
    about = {
        "format_version": onnx_folder.FORMAT_VERSION,
        "sample_rate": task.recipe.data.sample_rate,
    }
    out = real_path(out)
    with partial_folder(out) as partial:
        for name, graph in graphs.items():
            path = partial / name
            _write(graph, cases[name], about, path)
            with _opened(path) as session:
                check_export(name, session, cases[name])
            del session  # A large model's weights should not be held twice.
            if is_int8 and graph.has_int8:
                _rewrite_in_int8(graph, about, path)
                with _opened(path) as session:
                    _check_int8(name, session, cases[name])
        onnx_folder.complete(partial, _files_of(task), is_int8)
        move_into_place(partial, out, last=onnx_folder.MANIFEST)


def _write(graph: Graph, cases: list[Case], about: Mapping[str, object], path: Path) -> None:
    if graph.write:
        graph.write(path, {**about, **graph.metadata}, False)
    else:
        path.write_bytes(convert(graph, cases, about, scratch=path.parent).SerializeToString())


def _rewrite_in_int8(graph: Graph, about: Mapping[str, object], path: Path) -> None:
    import onnx

    if graph.write:
        graph.write(path, {**about, **graph.metadata}, True)
    else:
        weights = {parameter.name for parameter in graph.layer.parameters()}
        converted = onnx.load_model_from_string(path.read_bytes())
        path.write_bytes(quantise(converted, weights, path.parent).SerializeToString())


@contextmanager
def _opened(path: Path) -> Iterator[Session]:
    """Open a graph. ONNX Runtime's errors become a `RunError`."""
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
    log.info("%s is now in int8. That changes its output a little: score it with 'evaluate'.", name)
