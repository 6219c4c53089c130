"""The one reader behind `train`, `evaluate`, `data check` and `data convert`."""

import itertools
from pathlib import Path

from ...errors import InputError, abridge
from ..utterance import Utterance
from .audio_folder import read_audio_folder, warn_of_unlisted
from .kaldi import kaldi_file, read_kaldi
from .manifests import read_manifest
from .parquet import is_parquet, read_parquet
from .rows import listing_lines
from .rules import Rules
from .tables import read_table

# The listings that stand for their folder, the preferred one first.
_FOLDER_LISTINGS = (
    *("metadata.csv", "metadata.jsonl", "metadata.tsv", "metadata.parquet"),
    *("cuts.jsonl", "supervisions.jsonl"),
)


def read_source(path: Path, rules: Rules | None = None) -> list[Utterance]:
    """Return the utterances that a source lists. Its content tells its format.

    Args:
        path: A file, a folder, or a pattern for several files, such as `train-*.parquet`.
        rules: How to read it. Default: the newest rules, with no setting.
    """
    rules, sources = rules or Rules(), [path.absolute()]
    if "*" in path.name and not path.exists():
        sources = sorted(path.absolute().parent.glob(path.name.replace("**", "*"))) or sources
    if not (utterances := [u for source in sources for u in _read(source, rules)]):
        raise InputError(f"{path}: it lists no utterances. Check that it is the right file.")
    return utterances


def _read(path: Path, rules: Rules) -> list[Utterance]:
    if path.name in ("wav.scp", "wav.scp.gz", "wav.SCP"):
        return read_kaldi(path.parent, rules)
    if path.is_dir():
        return _read_folder(path, rules)
    if is_parquet(path):
        return read_parquet(path, rules)
    lines = listing_lines(path, rules.encoding)
    if rules.reading > 1:  # A listing that was pasted from a chat or a page may keep its fence.
        lines = (line for line in lines if not line[1].startswith("```"))
    head = list(itertools.islice(lines, 5))
    is_json = any(_opens_json(line.strip(), rules) for _, line in head)
    return (read_manifest if is_json else read_table)(path, itertools.chain(head, lines), rules)


def _opens_json(line: str, rules: Rules) -> bool:
    if rules.reading > 1 and line.startswith("{data_"):  # SpeechBrain's {data_root}/a.wav
        return False
    return line.startswith(("{", "[{")) or line == "["


def _read_folder(folder: Path, rules: Rules) -> list[Utterance]:
    if kaldi_file(folder, "wav.scp", rules).exists():
        return read_kaldi(folder, rules)
    names = [name + ending for name in _FOLDER_LISTINGS for ending in ("", ".gz")]
    for name in names[:1] if rules.reading == 1 else names:
        if (folder / name).is_file():
            utterances = _read(folder / name, rules)
            warn_of_unlisted(folder, utterances, rules)
            return utterances
    if rules.reading > 1 and (shards := sorted(folder.glob("[!.]*.parquet"))):
        splits = sorted({shard.stem.partition("-")[0].rstrip("0123456789") for shard in shards})
        if len(splits) > 1:
            raise InputError(
                f"{folder}: it holds several sets ({abridge(splits)}). Name one with a pattern, "
                f"such as {folder / splits[-1]}*.parquet"
            )
        return [utterance for shard in shards for utterance in read_parquet(shard, rules)]
    return read_audio_folder(folder, rules)
