"""The index of a set of shards: each utterance's text and length, and where its audio lies.

The file has four parts, and all numbers are little-endian:

1. Blocks of up to 64 utterances of one shard, as zlib-compressed JSON lines.
2. Two arrays: a `_BLOCK` for each block, and each utterance's seconds as float32.
3. The header, in JSON.
4. The `_TRAILER`: where parts 2 and 3 begin, their checksum, and `_MAGIC`.

Opening it maps the arrays into memory. An `Utterance` is made only when it is asked for.
"""

import functools
import itertools
import json
import os
import struct
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import xxhash

from ...errors import DamageError, InputError
from ...storage import Location, is_url
from ...text.tags import TAG
from ..extra import extra_of, own_columns, phone_columns
from ..utterance import Packed, Utterance

INDEX = "shards.index"

_VERSION = 1
_MAGIC = b"PSCINDEX"
_TRAILER = struct.Struct("<QQQ8s")
_BLOCK = np.dtype([("first", "<i8"), ("shard", "<i8"), ("offset", "<i8"), ("size", "<i8")])
_BLOCK_ROWS = 64

# A stored run has screened its sample, so these two numbers are part of the format.
SAMPLE_SIZE = 20_000
_MOST_EXAMPLES = 10_000  # of each kind


class _Tables(NamedTuple):
    header: dict[str, Any]
    blocks: np.ndarray
    seconds: np.ndarray


class ShardIndex(Sequence[Utterance]):
    """The utterances in the index file at `path`. Shards' names start at `folder`.

    An index stores no credentials, so `known` are shards whose URLs may hold some.
    """

    def __init__(self, path: Path, folder: Location, known: Iterable[Location] = ()) -> None:
        self.language: str | None = None  # of the rows that name none
        self._name = folder / INDEX
        content = np.memmap(path, mode="r") if path.stat().st_size else np.zeros(0, np.uint8)
        self._header, self._blocks, self.seconds = _parse(content, self._name)
        self._firsts = np.ascontiguousarray(self._blocks["first"])
        by_name = {str(shard): shard for shard in known}
        self._shards = [
            by_name.get(name)
            or (Location(name) if is_url(name) or os.path.isabs(name) else folder / name)
            for name in self._header["shards"]
        ]
        # The blocks are read, not mapped: the pages of a map would add up in the process's memory.
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self._read_block = functools.lru_cache(maxsize=64)(self._read_block)  # type: ignore[method-assign]

    def __len__(self) -> int:
        return len(self.seconds)

    def __getitem__(self, number: Any) -> Any:
        if not 0 <= number < len(self):
            raise IndexError(number)
        block = int(self._firsts.searchsorted(number, "right")) - 1
        shard, name, lines = self._read_block(block)
        row = json.loads(lines[number - self._firsts[block]])
        key, text, speaker, language, extra, offset, size, suffix, *measured = row
        frames, rate, channels, digest = measured
        return Utterance(
            id=key,
            audio=name,
            text=text,
            speaker=speaker,
            duration=frames / rate,
            extra=extra_of(extra or {}),
            source=name,
            digest=digest,
            rate=rate,
            channels=channels,
            language=language or self.language,
            packed=Packed(shard, offset, size, suffix, int(number)),
            textless_error=self._header["notes"].get("textless_error"),
        )

    @property
    def digest(self) -> str:
        """Identifies the utterances and their order, wherever the shards lie."""
        return self._header["digest"]

    @property
    def columns_digest(self) -> str:
        """Identifies the utterances' `own_columns`, which `digest` leaves out."""
        return self._header.get("columns_digest", "")

    @functools.cached_property
    def sample(self) -> np.ndarray:
        """The numbers of the utterances that stand for all: every one, if there are few.

        Otherwise they are blocks from all over the index, and one utterance for each character,
        tag, phone and speaker, so that tables which are learned from them lack none.
        """
        if len(self) <= SAMPLE_SIZE:
            return np.arange(len(self))
        return np.union1d(self.spread(SAMPLE_SIZE), self.examples)

    def spread(self, count: int) -> np.ndarray:
        """The numbers of about `count` utterances, in blocks from all over the index."""
        if len(self) <= count:
            return np.arange(len(self))
        starts = np.linspace(0, len(self) - _BLOCK_ROWS, count // _BLOCK_ROWS).astype(int)
        return np.unique(starts[:, None] + np.arange(_BLOCK_ROWS))

    @property
    def examples(self) -> np.ndarray:
        """The numbers of one utterance for each symbol and speaker, if not all are sampled."""
        kinds = self._header["examples"].values() if len(self) > SAMPLE_SIZE else ()
        return np.unique(np.array([number for kind in kinds for number in kind.values()], int))

    def _read_block(self, block: int) -> tuple[Location, str, list[bytes]]:
        _, shard, offset, size = self._blocks[block].item()
        try:
            lines = zlib.decompress(os.pread(self._descriptor, size, offset)).split(b"\n")
        except zlib.error:
            raise _damage(self._name) from None
        return self._shards[shard], str(self._shards[shard]), lines


def write_part(
    file: BinaryIO, shard: str, utterances: Sequence[Utterance], notes: dict[str, Any]
) -> None:
    """Write the index of the one shard called `shard`. `notes` are stored in its header."""
    lines = [_line_of(u, dict(u.extra) or None) for u in utterances]
    blocks = []
    for first in range(0, len(lines), _BLOCK_ROWS):
        block = zlib.compress(b"\n".join(lines[first : first + _BLOCK_ROWS]))
        blocks.append((first, 0, file.tell(), len(block)))
        file.write(block)
    examples: dict[str, dict[str, int]] = {}
    for number, utterance in enumerate(utterances):
        for kind, symbols in _symbols_of(utterance):
            for symbol in symbols:
                examples.setdefault(kind, {}).setdefault(symbol, number)
    without_columns = (_line_of(u, phone_columns(u.extra)) for u in utterances)
    columns = json.dumps([own_columns(utterance.extra) for utterance in utterances])
    header = {
        "shards": [shard],
        "digest": xxhash.xxh3_64_hexdigest(b"\n".join(without_columns)),
        "columns_digest": xxhash.xxh3_64_hexdigest(columns.encode()),
        "examples": examples,
        "notes": notes,
    }
    seconds = np.array([utterance.seconds for utterance in utterances], "<f4")
    _write_tables(file, _Tables(header, np.array(blocks, _BLOCK), seconds))


def join_parts(file: BinaryIO, parts: Iterable[bytes], notes: dict[str, Any]) -> None:
    """Write one index from the contents of several. `notes` are stored in its header."""
    shards: list[str] = []
    examples: dict[str, dict[str, int]] = {}
    all_blocks = []
    all_seconds = []
    count = 0
    digest = xxhash.xxh3_64()
    columns_digest = xxhash.xxh3_64()
    for content in parts:
        header, blocks, seconds = _parse(np.frombuffer(content, np.uint8), "a part of the index")
        blocks = blocks.copy()
        blocks["first"] += count
        blocks["shard"] += len(shards)
        blocks["offset"] += file.tell()
        file.write(content[: blocks["size"].sum()])
        for kind, found in header["examples"].items():
            known = examples.setdefault(kind, {})
            new = ((symbol, count + n) for symbol, n in found.items() if symbol not in known)
            known.update(list(itertools.islice(new, _MOST_EXAMPLES - len(known))))
        digest.update(header["digest"].encode())
        columns_digest.update(header.get("columns_digest", "").encode())
        shards += header["shards"]
        all_blocks.append(blocks)
        all_seconds.append(seconds.copy())
        count += len(seconds)
    header = {
        "shards": shards,
        "digest": digest.hexdigest(),
        "columns_digest": columns_digest.hexdigest(),
        "examples": examples,
        "notes": notes,
    }
    _write_tables(file, _Tables(header, np.concatenate(all_blocks), np.concatenate(all_seconds)))


def notes_of(index: Location) -> dict[str, Any]:
    """Return the notes of an index, without reading its blocks. Raises OSError or DamageError."""
    trailer = read_trailer(index)
    start = _TRAILER.unpack(trailer)[0]
    tail = np.frombuffer(index.read(start), np.uint8)
    return _parse(tail, index, start).header["notes"]


def read_trailer(index: Location) -> bytes:
    """Return the last bytes of an index, which identify it. Raises OSError or DamageError."""
    size = index.size()
    trailer = index.read(size - _TRAILER.size) if size >= _TRAILER.size else b""
    if not trailer.endswith(_MAGIC):
        raise _damage(index)
    return trailer


def _line_of(u: Utterance, extra: dict[str, Any] | None) -> bytes:
    assert u.packed
    described = [u.id, u.text, u.speaker, u.language, extra]
    measured = [round(u.seconds * u.rate), u.rate, u.channels, u.digest]
    row = [*described, u.packed.offset, u.packed.size, u.packed.suffix, *measured]
    return json.dumps(row, separators=(",", ":")).encode()


def _symbols_of(utterance: Utterance) -> Iterator[tuple[str, Iterable[str]]]:
    yield "characters", dict.fromkeys(utterance.text)
    yield "tags", TAG.findall(utterance.text)
    yield "phones", utterance.extra.get("phones", ())
    yield "speakers", [utterance.speaker or ""]


def _write_tables(file: BinaryIO, tables: _Tables) -> None:
    header = {"format_version": _VERSION, "blocks": len(tables.blocks)} | tables.header
    file.write(bytes(-file.tell() % 8))  # aligns the arrays
    arrays = tables.blocks.tobytes() + tables.seconds.tobytes()
    text = json.dumps(header).encode()
    start = file.tell()
    checksum = xxhash.xxh3_64_intdigest(arrays + text)
    file.writelines([arrays, text, _TRAILER.pack(start, start + len(arrays), checksum, _MAGIC)])


def _parse(content: np.ndarray, name: object, skipped: int = 0) -> _Tables:
    """`content` holds an index's bytes, but for the first `skipped` ones."""
    if len(content) < _TRAILER.size:
        raise _damage(name)
    start, middle, checksum, magic = _TRAILER.unpack(content[-_TRAILER.size :].data)
    tables = content[start - skipped : -_TRAILER.size].view(np.ndarray)
    if magic != _MAGIC or xxhash.xxh3_64_intdigest(tables.data) != checksum:
        raise _damage(name)
    try:
        header = json.loads(tables[middle - start :].tobytes())
        version = header["format_version"]
        split = header["blocks"] * _BLOCK.itemsize
    except (ValueError, LookupError, TypeError):
        raise _damage(name) from None
    if version > _VERSION:
        raise InputError(f"{name} was written by a later release. Upgrade paddlespeech-ckpt.")
    return _Tables(header, tables[:split].view(_BLOCK), tables[split : middle - start].view("<f4"))


def _damage(name: object) -> DamageError:
    return DamageError(
        f"{name} is damaged or cut short. Copy it again, or delete it and make a new one with "
        "`paddlespeech-ckpt data pack FOLDER --out FOLDER`."
    )
