"""The corpora that a recipe can name. A new one is a reader and a row in `CORPORA`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError
from ...files import builtin_folder
from ..sources import read_source
from ..utterance import Utterance
from .an4 import read_an4
from .download import fetch
from .festvox_ru import read_festvox_ru
from .fsdd import read_fsdd
from .large import read_aishell, read_csmsc, read_librispeech, read_ljspeech


@dataclass(frozen=True)
class Corpus:
    read: Callable[[Path], dict[str, list[Utterance]]]
    landmark: str  # a path that exists in the corpus's folder
    urls: tuple[str, ...] = ()  # of tar archives


def _read_sample(folder: Path) -> dict[str, list[Utterance]]:
    return {name: read_source(folder / f"{name}.jsonl") for name in ("train", "dev", "test")}


_LIBRISPEECH = ("dev-clean", "test-clean", "train-clean-100", "train-clean-360", "train-other-500")

CORPORA = {
    "sample": Corpus(_read_sample, "train.jsonl"),
    "fsdd": Corpus(
        read_fsdd,
        "recordings",
        (
            "https://github.com/Jakobovski/free-spoken-digit-dataset/archive/refs/heads/master.tar.gz",
        ),
    ),
    "an4": Corpus(
        read_an4,
        "etc/an4_train.fileids",
        ("https://github.com/cmusphinx/an4/archive/refs/heads/master.tar.gz",),
    ),
    "festvox_ru": Corpus(read_festvox_ru, "etc/txt.done.data"),
    "ljspeech": Corpus(
        read_ljspeech,
        "metadata.csv",
        ("https://data.keithito.com/data/speech/LJSpeech-1.1.tar.bz2",),
    ),
    "csmsc": Corpus(read_csmsc, "ProsodyLabeling/000001-010000.txt"),
    "librispeech": Corpus(
        read_librispeech,
        "dev-clean",
        tuple(f"https://www.openslr.org/resources/12/{part}.tar.gz" for part in _LIBRISPEECH),
    ),
    "aishell": Corpus(read_aishell, "transcript/aishell_transcript_v0.8.txt"),
}


def read_corpus(
    name: str, folder: Path | None, url: str | None, cache: Path
) -> dict[str, list[Utterance]]:
    """A corpus's splits. Without a `folder`, it is downloaded into the cache."""
    corpus = CORPORA[name]
    if not folder and name == "sample":
        folder = builtin_folder("recipes") / "sample" / "corpus"
    if not folder:
        if not (urls := (url,) if url else corpus.urls):
            raise InputError(f"{name} cannot be downloaded for you. Get it, and pass --corpus DIR.")
        folder = fetch(urls, cache / "corpora" / name)
    if not folder.is_dir():
        raise InputError(f"--corpus {folder}: there is no such folder. Check the path.")
    for depth in range(8):  # archives unpack into folders of their own
        if found := sorted(folder.glob("*/" * depth + corpus.landmark)):
            splits = corpus.read(found[0].parents[corpus.landmark.count("/")])
            if splits["train"]:
                return {split: listing for split, listing in splits.items() if listing}
            raise InputError(f"{folder} has none of {name}'s training data. Unpack it again.")
    raise InputError(
        f"{folder} does not hold {name}: '{corpus.landmark}' is not in it. Point --corpus at the "
        "unpacked corpus."
    )
