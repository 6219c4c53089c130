"""What the exports share: tracing a layer, and comparing the result with the live layer."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paddle

from ..errors import RunError
from ..terminal import log

_LENGTHS = (12, 57, 200)
_TOLERANCE = 1e-3  # of the output's largest value, unless a layer has an `export_tolerance`
_LEGACY_LINEAR = "FLAGS_use_legacy_linear"


class Case(NamedTuple):
    length: int
    inputs: dict[str, np.ndarray]
    outputs: list[np.ndarray]  # of the live layer
    tolerance: float = _TOLERANCE


def live_cases(layer: Any, inputs_of: Callable[[int], dict[str, np.ndarray]]) -> list[Case]:
    """Run `layer`, in evaluation mode, on the made-up arguments for several lengths."""
    cases = []
    tolerance = getattr(layer, "export_tolerance", _TOLERANCE)
    layer.eval()
    for length in _LENGTHS:
        inputs = inputs_of(length)
        with paddle.no_grad():
            outputs = layer(*map(paddle.to_tensor, inputs.values()))
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        cases.append(Case(length, inputs, [tensor.numpy() for tensor in outputs], tolerance))
    return cases


def input_shapes(cases: Sequence[Case]) -> dict[str, list[int | None]]:
    """Return each input's shape. An axis is free, None, where the cases differ in it."""
    shapes = {}
    for name in cases[0].inputs:
        axes = zip(*(case.inputs[name].shape for case in cases), strict=True)
        shapes[name] = [sizes[0] if len(set(sizes)) == 1 else None for sizes in axes]
    return shapes


def save_program(layer: Any, cases: Sequence[Case], prefix: Path, **options: bool) -> None:
    """Trace `layer`, and write its program and its weights to files that begin with `prefix`."""
    specs = [
        paddle.static.InputSpec(shape, cases[0].inputs[name].dtype.name, name)
        for name, shape in input_shapes(cases).items()
    ]
    with warnings.catch_warnings(), _linear_as_product_and_sum():
        warnings.simplefilter("ignore")
        paddle.jit.save(paddle.jit.to_static(layer, specs, full_graph=True), str(prefix), **options)


@contextmanager
def _linear_as_product_and_sum() -> Iterator[None]:
    """Keep Paddle 3.3's CUDA build from tracing `linear_v2`, which paddle2onnx cannot convert."""
    try:
        before = paddle.get_flags(_LEGACY_LINEAR)
    except ValueError:  # An earlier Paddle has neither the flag nor the operator.
        before = {}
    paddle.set_flags(dict.fromkeys(before, True))
    try:
        yield
    finally:
        paddle.set_flags(before)


def raise_if_full(folder: Path) -> None:
    """Paddle cuts its files short in silence. Adding to them makes the system say why."""
    for path in (*folder.iterdir(), folder / "probe"):
        with path.open("ab") as file:
            file.write(bytes(1 << 16))


def check_export(
    name: str, run: Callable[[Mapping[str, np.ndarray]], list[np.ndarray]], cases: Sequence[Case]
) -> None:
    """Raise a `RunError` unless `run` gives the outputs of all `cases`."""
    for case in cases:
        gap = max(map(_gap, run(case.inputs), case.outputs))
        if not gap <= case.tolerance:
            raise RunError(f"{name} is off by {gap:.2g} at length {case.length}.")
        log.info("At length %d, %s agrees with the live model to %.1e.", case.length, name, gap)


def _gap(actual: np.ndarray, expected: np.ndarray) -> float:
    if actual.shape != expected.shape or not np.isfinite(actual).all():
        return np.inf
    return float(np.abs(actual - expected).max() / max(np.abs(expected).max(), 1e-6))
