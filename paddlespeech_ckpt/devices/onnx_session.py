"""ONNX Runtime, on the CPU."""

import os
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

import numpy as np

from ..extras import import_extra
from ..process.environment import cores

_FATAL_ONLY = 4  # Its errors arrive as exceptions too.


def turn_off_telemetry() -> None:
    """Call this before ONNX Runtime is imported. By default it reports its use to its vendor."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def import_onnxruntime(module: str = "onnxruntime") -> ModuleType:
    """Import ONNX Runtime or a module of it, without its telemetry."""
    turn_off_telemetry()
    return import_extra(module, "onnxruntime", "An ONNX export")


class Session:
    """The graph in the file `path`, ready to run.

    Attributes:
        metadata: the graph's own keys and values.
    """

    def __init__(self, path: Path) -> None:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        # By itself it would take all of the machine's cores, whatever a container's quota.
        threads = os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdigit() else cores()
        # It takes a path only as valid Unicode. It needs one to find the weights of a large graph.
        source = str(path) if str(path).isprintable() else path.read_bytes()
        self._session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """Return the graph's outputs, in their order, for `inputs` by name."""
        return self._session.run(None, dict(inputs))
