"""The corpora that a recipe can name. A new one is a reader and a row in `CORPORA`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError
from ...files import builtin_folder
from ...terminal import progress
from ..sources import read_source
from ..sources.rules import Rules
from . import asterisk_en, published
from .aishell import read_aishell
from .an4 import read_an4
from .archives import unpack_into_cache
from .download import Archive, fetch, mirror
from .festvox_ru import read_festvox_ru
from .fsdd import read_fsdd
from .large import Splits, read_csmsc, read_librispeech, read_ljspeech
from .speechocean762 import read_speechocean762

Reader = Callable[[Path, Rules], Splits]  # (the corpus's folder, how to read it) -> its splits


@dataclass(frozen=True)
class Corpus:
    read: Reader
    landmark: str  # a path that exists in the corpus's folder
    archives: tuple[Archive, ...] = ()


def _read_sample(folder: Path, rules: Rules) -> Splits:
    return {name: read_source(folder / f"{name}.jsonl", rules) for name in ("train", "dev", "test")}


CORPORA = {
    "sample": Corpus(_read_sample, "train.jsonl"),
    "fsdd": Corpus(lambda folder, rules: read_fsdd(folder), "recordings", published.FSDD),
    "an4": Corpus(read_an4, "etc/an4_train.fileids", published.AN4),
    "speechocean762": Corpus(read_speechocean762, "train/spk2age"),
    "festvox_ru": Corpus(read_festvox_ru, "etc/txt.done.data"),
    "asterisk_en": Corpus(asterisk_en.read_asterisk_en, asterisk_en.LISTING),
    "ljspeech": Corpus(read_ljspeech, "metadata.csv", published.LJSPEECH),
    "csmsc": Corpus(read_csmsc, "ProsodyLabeling/000001-010000.txt"),
    "librispeech": Corpus(read_librispeech, "dev-clean", published.LIBRISPEECH),
    "aishell": Corpus(read_aishell, "transcript/aishell_transcript_v0.8.txt", published.AISHELL),
}


def read_corpus(name: str, folder: Path | None, url: str | None, cache: Path) -> Splits:
    """Return the utterances of each split that a known corpus has.

    Args:
        name: A key of `CORPORA`.
        folder: The unpacked corpus, or its tar archive. It is only read. Without it, the corpus
            is downloaded.
        url: A mirror to download from, in place of the published archives.
        cache: Where downloads and unpacked archives are kept.
    """
    corpus = CORPORA[name]
    if not folder and name == "sample":
        folder = builtin_folder("recipes") / "sample" / "corpus"
    if not folder:
        archives = (mirror(url, corpus.archives),) if url else corpus.archives
        if not archives:
            raise InputError(f"{name} cannot be downloaded for you. Get it, and pass --corpus DIR.")
        folder = fetch(archives, cache / "corpora" / name)
    root = folder
    if folder.is_file():
        with progress(f"Reading {folder}", None):
            root = unpack_into_cache(folder, cache)
    elif not folder.is_dir():
        raise InputError(f"--corpus {folder}: there is no such folder. Check the path.")
    for depth in range(8):  # archives unpack into folders of their own
        found = sorted(root.glob("*/" * depth + corpus.landmark))
        if found:
            corpus_folder = found[0].parents[corpus.landmark.count("/")]
            splits = corpus.read(corpus_folder, Rules(cache=cache))
            if splits["train"]:
                return {split: listing for split, listing in splits.items() if listing}
            raise InputError(f"{folder} has none of {name}'s training data. Unpack it again.")
    raise InputError(
        f"{folder} does not hold {name}: '{corpus.landmark}' is not in it. Point --corpus at the "
        "unpacked corpus, or at its tar archive."
    )
