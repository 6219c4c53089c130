"""The export of a run with LoRA as an adapter for the library PEFT.

A model has its updates merged in, and may be the mean of several checkpoints. So the factors are
found anew, in the difference between the model and its base. That also proves that nothing else
has changed.
"""

import json
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from ..checkpoint import tensor_file
from ..devices.weights import can_skip_drawing
from ..errors import InputError
from ..files import move_into_place, partial_folder, real_path
from ..pretrained.hub.adapter import ADAPTER_CONFIG, ADAPTER_WEIGHTS, AdapterSource
from ..pretrained.hub.merging import DOWN, ROOT, UP
from ..pretrained.hub.source import CONFIG, Source
from ..pretrained.settings import open_source
from ..tasks.base import Task
from .transformers import require_transformers_form

# As shares of a tensor's norm: what rounding to fp32 can add to it, and what an export may lose.
_ROUNDING = 2.5e-7
_TOLERANCE = 1e-5
_SPARE_DIRECTIONS = 8

Factors = tuple[np.ndarray, np.ndarray]  # [outputs, rank] and [rank, inputs]


def export_adapter(task: Task, weights: dict[str, Any], out: Path) -> None:
    """Write a folder that `PeftModel.from_pretrained` loads onto the pretrained model."""
    require_transformers_form(task)
    lora = task.recipe.train.lora
    if not lora:
        raise InputError(
            "this model was trained without train.lora, so it has no adapter. Use --format "
            "transformers."
        )
    if lora.full:
        raise InputError(
            "this model has layers that train.lora.full has trained, which this export does not "
            "put into an adapter. Use --format transformers."
        )
    base, untuned = _base_model(task)
    tuned = task.to_pretrained(weights)
    in_full = _foreign_names(task, weights, task.named_rows)
    linear = _foreign_names(task, weights, _linear_weights(task)) - in_full
    linear = {name for name in linear if name.endswith(".weight")}  # PEFT cannot adapt an LSTM.
    for name in sorted(tuned.keys() - linear - in_full):
        if _norm(tuned[name] - untuned[name]) > _TOLERANCE * _norm(tuned[name]):
            raise InputError(
                f"{name} differs from that of {base.name}, and an adapter cannot hold it. Has that "
                "model changed, or did the run begin from other weights? Use --format transformers."
            )
    factors = {name: _factors(tuned[name], untuned[name], lora.rank) for name in sorted(linear)}
    factors = {name: (up, down) for name, (up, down) in factors.items() if len(down)}
    if not factors:
        raise InputError("LoRA has changed no weight of this model yet. Let it train for longer.")

    rank = max(len(down) for _, down in factors.values())
    tensors = {name: tuned[name] for name in in_full}
    for name, pair in factors.items():
        tensors |= _as_layers(_layer_of(name), pair, rank, tuned[name].shape)
    config = {
        "peft_type": "LORA",
        "base_model_name_or_path": str(base.folder.resolve()) if base.folder else base.name,
        "revision": base.revision,
        "r": rank,
        "lora_alpha": rank,
        "target_modules": [_layer_of(name) for name in factors],
        "modules_to_save": sorted({_layer_of(name) for name in in_full}) or None,
        "inference_mode": True,
    }
    files = task.pretrained_files() | {ADAPTER_CONFIG: json.dumps(config, indent=2).encode()}
    del files[CONFIG]  # With it, transformers would take the folder for a whole model.
    out = real_path(out)
    with partial_folder(out) as partial:
        named = {ROOT + name: array for name, array in tensors.items()}
        tensor_file.write(partial / ADAPTER_WEIGHTS, named, metadata={"format": "pt"})
        for name, content in files.items():
            (partial / name).write_bytes(content)
        move_into_place(partial, out, last=ADAPTER_CONFIG)


def _base_model(task: Task) -> tuple[Source, dict[str, Any]]:
    """The whole model that the run began from, and its tensors as `to_pretrained` names them."""
    try:
        source = open_source(task.recipe, task.assets.pretrained_files)
    except InputError as error:
        raise InputError(
            f"an adapter is exported against its base model, which cannot be opened: {error} A "
            "relative path starts in the current folder."
        ) from None
    assert isinstance(source, Source)
    foreign = source.read_weights()
    if isinstance(source, AdapterSource):  # The export then holds that adapter's updates too.
        source = source.base
        originals = source.read_weights().items()
        foreign |= {name: old for name, old in originals if old.shape == foreign[name].shape}
    return source, task.to_pretrained(task.from_pretrained(foreign))


def _linear_weights(task: Task) -> set[str]:
    with paddle.LazyGuard() if can_skip_drawing(task.build_model) else nullcontext():
        layers = task.build_model().named_sublayers()
    return {f"{path}.weight" for path, layer in layers if isinstance(layer, paddle.nn.Linear)}


def _foreign_names(task: Task, weights: Mapping[str, Any], paths: Collection[str]) -> set[str]:
    """The names in transformers of some of our tensors: those that their NaNs turn up in."""
    marked = {
        path: np.broadcast_to(np.float32(np.nan if path in paths else 1), array.shape)
        for path, array in weights.items()
    }
    return {name for name, array in task.to_pretrained(marked).items() if np.isnan(array).any()}


def _factors(tuned: Any, untuned: Any, usual_rank: int) -> Factors:
    """The factors of the lowest rank whose product is the difference, up to its rounding.

    This is the randomised SVD of Halko et al. 2011 (arXiv 0909.4061).
    """
    weight = np.asarray(tuned, np.float64).reshape(len(tuned), -1)
    difference = weight - np.asarray(untuned).reshape(weight.shape)
    size = _norm(weight)
    if not np.isfinite(size):
        raise InputError("this model's weights are not finite. Name an earlier checkpoint.")
    rng = np.random.default_rng(0)
    directions = usual_rank + _SPARE_DIRECTIONS
    while True:
        basis, _ = np.linalg.qr(difference @ rng.normal(size=(weight.shape[1], directions)))
        left, values, right = np.linalg.svd(basis.T @ difference, full_matrices=False)
        rank = np.count_nonzero(values > _ROUNDING * size)
        if rank + _SPARE_DIRECTIONS <= directions:  # The spare ones have found only rounding.
            break
        directions *= 2
    roots = np.sqrt(values[:rank])
    up = basis @ left[:, :rank] * roots
    down = roots[:, None] * right[:rank]
    return up.astype(np.float32), down.astype(np.float32)


def _as_layers(
    layer: str, factors: Factors, rank: int, shape: tuple[int, ...]
) -> dict[str, np.ndarray]:
    """PEFT's two tensors for a weight of `shape`, filled up with zeros to the adapter's `rank`."""
    up, down = factors
    missing = (0, rank - len(down))
    kernel = (1,) * len(shape[2:])  # transformers may have a convolution for our linear layer.
    return {
        f"{layer}.{DOWN}": np.pad(down, (missing, (0, 0))).reshape(rank, *shape[1:]),
        f"{layer}.{UP}": np.pad(up, ((0, 0), missing)).reshape(shape[0], rank, *kernel),
    }


def _layer_of(name: str) -> str:
    return name.rpartition(".")[0]


def _norm(array: Any) -> float:
    return float(np.linalg.norm(np.asarray(array)))
