"""The one reader behind `train`, `evaluate`, `data check` and `data convert`."""

import itertools
from pathlib import Path

from ...errors import InputError, abridge
from ..utterance import Utterance
from .audio_folder import read_audio_folder, warn_of_unlisted
from .kaldi import is_wav_scp, kaldi_file, read_kaldi
from .manifests import read_manifest
from .parquet import is_parquet, read_parquet
from .rows import listing_lines
from .rules import Rules
from .tables import read_table
from .unread import why_unread
from .wenetspeech import is_wenetspeech, read_wenetspeech

_HEAD = 100  # lines that tell the format
# The listings that stand for their folder, the preferred one first.
_FOLDER_LISTINGS = (
    "metadata.csv",
    "metadata.jsonl",
    "metadata.tsv",
    "metadata.parquet",
    "cuts.jsonl",
    "supervisions.jsonl",
)


def read_source(path: Path, rules: Rules | None = None) -> list[Utterance]:
    """Return the utterances that a source lists. Its content tells its format.

    Args:
        path: A file, a folder, or a pattern for several files, such as `train-*.parquet`.
            A subset follows the name of its file, as in `WenetSpeech.json#DEV`.
        rules: How to read it. Default: with no setting.
    """
    rules = rules or Rules()
    sources = [path.absolute()]
    if "*" in path.name and not path.exists():
        sources = sorted(path.absolute().parent.glob(path.name.replace("**", "*"))) or sources
    utterances = [u for source in sources for u in _read(source, rules)]
    if not utterances:
        raise InputError(f"{path}: it lists no utterances. Check that it is the right file.")
    return utterances


def _read(path: Path, rules: Rules) -> list[Utterance]:
    if is_wav_scp(path):
        return read_kaldi(path, rules)
    if path.is_dir():
        return _read_folder(path, rules)
    if is_parquet(path):
        return read_parquet(path, rules)
    reason = why_unread(path)
    if reason and path.is_file():
        raise InputError(reason)
    name, _, subset = path.name.rpartition("#")
    if name and not path.exists() and (path.parent / name).is_file():
        return _read_text_file(path.parent / name, subset, rules)
    return _read_text_file(path, "", rules)


def _read_text_file(path: Path, subset: str, rules: Rules) -> list[Utterance]:
    lines = listing_lines(path, rules.encoding)
    # A listing that was pasted from a chat or a page may keep its fence.
    lines = (line for line in lines if not line[1].startswith("```"))
    numbered = list(itertools.islice(lines, _HEAD))
    lines = itertools.chain(numbered, lines)
    head = [line.strip() for _, line in numbered]
    is_json = any(_opens_json(line) for line in head[:5])
    if is_json and is_wenetspeech(head):
        return read_wenetspeech(path, lines, subset, rules)
    if subset:
        raise InputError(f"{path}: only WenetSpeech's listing has subsets. Remove '#{subset}'.")
    return (read_manifest if is_json else read_table)(path, lines, rules)


def _opens_json(line: str) -> bool:
    if line.startswith("{data_"):  # SpeechBrain's {data_root}/a.wav
        return False
    return line.startswith(("{", "[{")) or line == "["


def _read_folder(folder: Path, rules: Rules) -> list[Utterance]:
    scp = kaldi_file(folder, "wav.scp")
    if scp.exists():
        return read_kaldi(scp, rules)
    names = [name + ending for name in _FOLDER_LISTINGS for ending in ("", ".gz")]
    for name in names:
        if (folder / name).is_file():
            utterances = _read(folder / name, rules)
            warn_of_unlisted(folder, utterances)
            return utterances
    shards = sorted(folder.glob("[!.]*.parquet"))
    if shards:
        splits = sorted({shard.stem.partition("-")[0].rstrip("0123456789") for shard in shards})
        if len(splits) > 1:
            raise InputError(
                f"{folder}: it holds several sets ({abridge(splits)}). Name one with a pattern, "
                f"such as {folder / splits[-1]}*.parquet"
            )
        return [utterance for shard in shards for utterance in read_parquet(shard, rules)]
    return read_audio_folder(folder, rules)
