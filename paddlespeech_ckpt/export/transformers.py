"""The export for Hugging Face's transformers."""

from pathlib import Path
from typing import Any

from ..checkpoint import tensor_file
from ..errors import InputError
from ..files import move_into_place, partial_folder, real_path
from ..models.table import MODELS
from ..pretrained.hub.source import CONFIG
from ..pretrained.hub.weights import WEIGHTS
from ..pretrained.settings import ConvertedFormat
from ..tasks.base import Task
from ..tasks.spec import ModelSpec


def export_for_transformers(task: Task, weights: dict[str, Any], out: Path) -> None:
    """Write a folder that `from_pretrained` in transformers opens."""
    require_transformers_form(task)
    out = real_path(out)
    with partial_folder(out) as partial:
        foreign = task.to_pretrained(weights)
        tensor_file.write(partial / WEIGHTS, foreign, metadata={"format": "pt"})
        for name, content in task.pretrained_files().items():
            (partial / name).write_bytes(content)
        move_into_place(partial, out, last=CONFIG)


def require_transformers_form(task: Task) -> None:
    """Refuse a model that does not come from transformers."""
    if not _is_from_transformers(task.model_spec):
        exportable = ", ".join(name for name in MODELS if _is_from_transformers(MODELS[name]))
        raise InputError(
            f"transformers has no form of this model, only of {exportable}. Use --format inference."
        )


def _is_from_transformers(spec: ModelSpec) -> bool:
    return spec.pretrained is not None and not isinstance(spec.pretrained, ConvertedFormat)
