"""The one reader behind `train`, `evaluate`, `data check` and `data convert`."""

import itertools
from pathlib import Path

from ...errors import InputError
from ..utterance import Utterance
from .audio_folder import read_audio_folder
from .json_lines import read_json_lines
from .kaldi import read_kaldi
from .rows import listing_lines
from .tables import read_table


def read_source(path: Path, encoding: str | None = None) -> list[Utterance]:
    """The utterances that a file or a folder lists. Its content tells its format."""
    if not (utterances := _read(path.absolute(), encoding)):
        raise InputError(f"{path}: it lists no utterances. Check that it is the right file.")
    return utterances


def _read(path: Path, encoding: str | None) -> list[Utterance]:
    if path.name == "wav.scp":
        return read_kaldi(path.parent, encoding)
    if path.is_dir():
        if (path / "wav.scp").exists():
            return read_kaldi(path, encoding)
        if not (path / "metadata.csv").exists():
            return read_audio_folder(path, encoding)
        path /= "metadata.csv"
    lines = listing_lines(path, encoding)
    head = list(itertools.islice(lines, 5))
    is_json = any(line.lstrip().startswith(("{", "[{")) or line.strip() == "[" for _, line in head)
    return (read_json_lines if is_json else read_table)(path, itertools.chain(head, lines))
