"""How a run and a bundle store a language model: a small one as ARPA text, a large one packed."""

import functools
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ..files import checksum, read_lines
from ..text.normal_form import UnicodeForm, normalise
from .arpa import read_arpa
from .ngram import NGram

ARPA = "lm.arpa"
_MOST_TEXT_BYTES = 2**20  # A larger file takes a noticeable time to read at each command.


def files_of(path: Path, form: UnicodeForm) -> dict[str, bytes]:
    """Return what a model with that `data.unicode_form` stores of an ARPA file, by file name."""
    with suppress(OSError):  # `read_lines` explains why the file cannot be read.
        if path.stat().st_size > _MOST_TEXT_BYTES:
            return dict(_packed(path, checksum(path), form))
    return {ARPA: "".join(read_lines(path)).encode()}


def load(files: Mapping[str, bytes], source: str, form: UnicodeForm) -> NGram:
    """Return the model in the stored `files`, which errors call `source`."""
    if ARPA in files:
        return _read(files[ARPA].decode().split("\n"), source, form)
    return NGram.load(files)


@functools.lru_cache(1)
def _packed(path: Path, _checksum: str, form: UnicodeForm) -> dict[str, bytes]:
    """A run asks several times. While the file's checksum is the same, they share one copy."""
    return _read(read_lines(path), str(path), form).files()


def _read(lines: Iterable[str], source: str, form: UnicodeForm) -> NGram:
    return read_arpa(lines, source, functools.partial(normalise, form=form))
