"""Parquet files, such as Hugging Face's. Audio that they hold is unpacked into the cache."""

import dataclasses
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import soundfile

from ...errors import InputError
from ...extras import import_extra
from ...files import path_as_text
from ..column_names import Role
from ..utterance import Utterance
from .columns import roles_among
from .embedded_audio import unpack
from .listing import read_rows
from .rules import Rules

_MAGIC = b"PAR1"
_BATCH = 64  # rows, each of which may hold a recording


def is_parquet(path: Path) -> bool:
    """Whether the file is Parquet, by its name or by its first and last bytes."""
    if path.suffix.lower() == ".parquet":
        return path.is_file()
    try:
        with path.open("rb") as file:
            if file.read(4) != _MAGIC:
                return False
            file.seek(-4, io.SEEK_END)
            return file.read() == _MAGIC
    except OSError:  # Reading it as text reports the cause.
        return False


def read_parquet(path: Path, rules: Rules) -> list[Utterance]:
    """Return the utterances of a Parquet file. A row's number stands for its line."""
    arrow = import_extra("pyarrow", "parquet", f"Reading {path}")
    parquet = import_extra("pyarrow.parquet", "parquet", f"Reading {path}")
    with path.open("rb") as raw:
        try:
            file = parquet.ParquetFile(raw)
            schema = file.schema_arrow
            audio = roles_among(tuple(schema.names), rules).get("audio")
            if audio and _holds_audio(arrow, schema.field(audio).type):
                # Such a row holds its own clip. Its times tell where that was cut from.
                uncut: dict[Role, None] = {"start": None, "end": None, "channel": None}
                rules = dataclasses.replace(rules, columns={**uncut, **rules.columns})
            return read_rows(path, _rows(path, file, audio, rules), rules)
        except (arrow.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise InputError(
                f"{path}: this is not a whole Parquet file ({error}). Copy or download it again."
            ) from None


def _holds_audio(arrow: Any, column_type: Any) -> bool:
    kinds = (arrow.types.is_struct, arrow.types.is_binary, arrow.types.is_large_binary)
    return any(is_kind(column_type) for is_kind in kinds)


def _rows(
    path: Path, file: Any, audio: str | None, rules: Rules
) -> Iterator[tuple[int, dict[str, Any]]]:
    folder = rules.cache / "corpora" / "parquet"
    has_ids = "id" in roles_among(tuple(file.schema_arrow.names), rules)
    rows = (row for batch in file.iter_batches(_BATCH) for row in batch.to_pylist())
    for number, row in enumerate(rows, 1):
        cell = row.get(audio)
        if isinstance(cell, bytes):
            cell = {"bytes": cell}
        if isinstance(cell, dict):
            row[audio] = _unpack(cell, folder) or cell.get("path")
            if not has_ids:
                row["id"] = f"{path_as_text(path.stem)}/{number}"
        yield number, row


def _unpack(cell: dict[str, Any], folder: Path) -> str | None:
    """Store the cell's audio in `folder` and return its path, or None if it holds none."""
    content = cell.get("bytes")
    suffix = Path(cell.get("path") or "").suffix
    if not content and cell.get("array") and cell.get("sampling_rate"):
        buffer = io.BytesIO()
        soundfile.write(buffer, cell["array"], cell["sampling_rate"], "FLOAT", format="AU")
        # A float WAV would hold the time of writing.
        content = buffer.getvalue()
        suffix = ".au"
    return unpack(content, suffix, folder) if content else None
