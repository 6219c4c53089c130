"""fairseq's manifest: a folder, then `path<TAB>samples` lines. The texts have their own file."""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

from ...errors import InputError
from ..utterance import Utterance
from .listing import mark_textless, read_rows
from .rows import Lines, all_lines, listed_path
from .rules import Rules

_ROW = re.compile(r"[^\t]+\t\d+\s*")
_WORDS = ".wrd"
_LETTERS = ".ltr"


def is_fairseq(path: Path, head: Sequence[str], rules: Rules) -> bool:
    """Whether `head`, the first lines of `path` that are not blank, begin such a manifest."""
    if rules.columns.get("text") or not all(map(_ROW.fullmatch, head[1:])):
        return False
    if _ROW.fullmatch(head[0]):  # The folder's line is blank if the paths are absolute.
        return _labels_of(path) is not None
    return len(head) > 1 and "\t" not in head[0].strip()


def read_fairseq(path: Path, lines: Lines, rules: Rules) -> list[Utterance]:
    """Return the utterances of a manifest. Its n-th recording has the n-th line of the labels."""
    listed = list(lines)
    folder = None
    if not _ROW.fullmatch(listed[0][1]):
        folder = _find_folder(path, listed.pop(0)[1].strip())
    labels = _labels_of(path)
    texts = _read_labels(labels, len(listed), rules) if labels else [""] * len(listed)
    rows = (
        (number, {"audio": line.partition("\t")[0], "text": text})
        for (number, line), text in zip(listed, texts, strict=True)
    )
    rules = dataclasses.replace(rules, columns={"text": "text"})
    utterances = read_rows(path, rows, rules, folder)
    if not labels:
        mark_textless(
            utterances,
            f"{path}: this is a manifest of fairseq, whose second column counts samples. Write "
            f"the texts into {_beside(path, _WORDS)}, one line for each recording.",
        )
    return utterances


def _find_folder(path: Path, written: str) -> Path | None:
    """Return the folder that the first line names. It may have been moved with the manifest."""
    named = Path(listed_path(written))
    places = [path.parent / named, named.absolute(), path.parent / named.name]
    return next((place for place in places if os.path.isdir(place)), None)


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(Path(path.name.removesuffix(".gz")).stem + suffix)


def _labels_of(path: Path) -> Path | None:
    return next(filter(Path.is_file, [_beside(path, _WORDS), _beside(path, _LETTERS)]), None)


def _read_labels(path: Path, recordings: int, rules: Rules) -> list[str]:
    texts = [line.strip() for line in all_lines(path, rules.encoding)]
    while len(texts) > recordings and not texts[-1]:
        texts.pop()
    if len(texts) != recordings:
        raise InputError(
            f"{path}: it has {len(texts)} lines for {recordings} recordings. They are matched by "
            "their order, so write one line for each."
        )
    if path.suffix == _LETTERS:  # "o n e | t w o |"
        return [text.replace(" ", "").replace("|", " ") for text in texts]
    return texts
