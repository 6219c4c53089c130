"""Divides the listening into batches of stretches, names each, and shares them among the ranks."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import xxhash

from ..decoding.settings import SegmentKeys
from ..errors import DoesNotFit, InputError
from ..files import checksum
from ..inference.onnx_folder import MANIFEST, is_onnx_export
from ..inference.recogniser import Recogniser
from ..process.environment import rank, world_size
from ..tasks.base import Task
from .heard import Heard
from .hearing import hear
from .recording import STRETCH_SECONDS, LongRecording, Stretch

T = TypeVar("T")

# What was heard in each stretch, by its key. A text says why its audio cannot be read.
Results = dict[str, Heard | str]
Batch = dict[str, Stretch]


def model_digest(path: Path, task: Task, recogniser: Recogniser) -> str:
    """Return a digest of all in a model that decides what it hears: its weights, and its search."""
    # Without the defaults, a release that adds a key does not change it.
    keys = task.recipe.section("decode", SegmentKeys).model_dump(exclude_defaults=True)
    keys["model.language"] = getattr(task.recipe.model, "language", None)
    digest = xxhash.xxh3_128(json.dumps(keys, sort_keys=True, default=_content_of).encode())
    if is_onnx_export(path):
        digest.update((path / MANIFEST).read_bytes())
    else:
        for tensor in recogniser.model.state_dict().values():
            digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()


def _content_of(path: Path) -> str:
    """A model has its own copy of a list that it was trained with, so the file may be gone."""
    return checksum(path) if path.is_file() else str(path)


def keyed_stretches(recording: LongRecording, file_digest: str, model: str) -> Batch:
    """Return a recording's stretches, each under the key of what `model` hears in it."""
    audio = (file_digest, recording.start, recording.end, recording.channel, recording.language)
    return {
        xxhash.xxh3_128_hexdigest(json.dumps([model, *audio, stretch.number]).encode()): stretch
        for stretch in recording.stretches()
    }


def batches_of(stretches: Batch) -> list[Batch]:
    """Group short stretches, so that each batch is about as much work as a full stretch."""
    batches: list[Batch] = []
    seconds = STRETCH_SECONDS
    for key, stretch in stretches.items():
        if seconds + stretch.seconds > STRETCH_SECONDS:
            batches.append({})
            seconds = 0.0
        batches[-1][key] = stretch
        seconds += stretch.seconds
    return batches


def listen(recogniser: Recogniser, batches: Sequence[Batch]) -> Iterator[Results]:
    """Yield the results of each batch. The ranks take one each, and then wait for each other.

    All ranks have to call this with the same `batches`, and all get every result.
    """
    for first in range(0, len(batches), world_size()):
        shared = batches[first : first + world_size()]
        own = shared[rank()] if rank() < len(shared) else {}
        yield from _on_each_rank(_hear_batch, recogniser, own)[: len(shared)]


def on_rank_zero(work: Callable[[], T]) -> T:
    """Do `work` once, and return its result on every rank."""
    return _on_each_rank(lambda: work() if rank() == 0 else None)[0]  # type: ignore[return-value]


def _on_each_rank(work: Callable[..., T], *arguments: Any) -> list[T]:
    if world_size() == 1:  # An ONNX export needs no Paddle.
        return [work(*arguments)]
    from ..distributed import ranks

    return ranks.gather(ranks.each(lambda: work(*arguments)))


def _hear_batch(recogniser: Recogniser, batch: Batch) -> Results:
    languages = [stretch.recording.language for stretch in batch.values()]
    try:
        excerpts = [stretch.excerpt() for stretch in batch.values()]
        return dict(zip(batch, hear(recogniser, excerpts, languages), strict=True))
    except DoesNotFit:
        raise
    except InputError as error:
        if len(batch) == 1:
            return dict.fromkeys(batch, str(error))
        # The others should not be lost with it.
        return {key: _hear_batch(recogniser, {key: stretch})[key] for key, stretch in batch.items()}
