"""Word n-gram models: scoring with one that is held in sorted arrays, and estimating one."""

import bisect
import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from xxhash import xxh3_64_intdigest

from ..errors import InputError

START = "<s>"
END = "</s>"
UNKNOWN = "<unk>"
LOG_ZERO = -99.0
HEADER = "ngrams.json"
TABLE = "ngrams.bin"
_FORMAT_VERSION = 1
_UNKNOWN_LOG_PROBABILITY = -10.0  # The log10 probability of an unknown word without an <unk>.

Words = tuple[str, ...]


def key_of(words: Iterable[bytes]) -> int:
    """Return the 64-bit hash that stands for an n-gram, given its words in UTF-8."""
    return xxh3_64_intdigest(b"\t".join(words))


class NGram:
    """A back-off language model that takes 16 bytes for each n-gram. See `arpa.read_arpa`.

    `table` holds three arrays, one after the other: the sorted `key_of` each n-gram (uint64), the
    log10 probabilities and the back-off weights (float32). With ten million n-grams, one look-up
    in a million million finds another n-gram's hash. `vocabulary` is the sorted list of the words
    that a recogniser could write.
    """

    def __init__(self, order: int, vocabulary: list[str], table: bytes) -> None:
        self.order = order
        self.vocabulary = vocabulary
        self._table = table
        view = memoryview(table)
        count = len(table) // 16
        self._keys = view[: 8 * count].cast("Q")
        self._probabilities = view[8 * count : 12 * count].cast("f")
        self._backoffs = view[12 * count :].cast("f")

    def files(self) -> dict[str, bytes]:
        """Return the files that `load` reads, by name. The table is not copied."""
        header = {"format_version": _FORMAT_VERSION, "order": self.order, "words": self.vocabulary}
        return {HEADER: json.dumps(header, ensure_ascii=False).encode(), TABLE: self._table}

    @classmethod
    def load(cls, files: Mapping[str, bytes]) -> "NGram":
        """Return the model that wrote `files`."""
        header = json.loads(files[HEADER])
        if header["format_version"] > _FORMAT_VERSION:
            raise InputError(
                f"{HEADER} has format version {header['format_version']}, and this release reads "
                f"up to {_FORMAT_VERSION}. Upgrade paddlespeech-ckpt."
            )
        return cls(header["order"], header["words"], files[TABLE])

    def knows(self, word: str) -> bool:
        return self._find((word,)) is not None

    def knows_start(self, letters: str) -> bool:
        """Whether a word of the vocabulary starts with `letters`."""
        at = bisect.bisect_left(self.vocabulary, letters)
        return at < len(self.vocabulary) and self.vocabulary[at].startswith(letters)

    def score(self, history: Words, word: str) -> tuple[float, Words]:
        """Return the natural log of p(word | history), and the history for the next word."""
        gram = (*history, word if self.knows(word) else UNKNOWN)[-self.order :]
        return self._log10(gram) * math.log(10), gram[max(0, len(gram) + 1 - self.order) :]

    def _log10(self, gram: Words) -> float:
        at = self._find(gram)
        if at is not None:
            return self._probabilities[at]
        if len(gram) == 1:
            return _UNKNOWN_LOG_PROBABILITY
        context = self._find(gram[:-1])
        return (0.0 if context is None else self._backoffs[context]) + self._log10(gram[1:])

    def _find(self, gram: Words) -> int | None:
        """Return an n-gram's place in the arrays. Of one that is listed twice, the last counts."""
        key = key_of(map(str.encode, gram))
        at = bisect.bisect_right(self._keys, key) - 1
        return at if self._keys[at] == key else None


def estimate(sentences: Iterable[Sequence[str]], order: int) -> str:
    """Return the ARPA text of an n-gram model of `sentences`, which are lists of words.

    It uses interpolated Witten-Bell smoothing, which also works on very small texts.
    """
    followers: dict[Words, Counter[str]] = defaultdict(Counter)
    for sentence in sentences:
        words = (START, *sentence, END)
        for at in range(1, len(words)):
            for begin in range(max(0, at + 1 - order), at + 1):
                followers[words[begin:at]][words[at]] += 1
    uniform = 1 / (len(followers[()]) + 1)
    probabilities: dict[Words, float] = {}
    backoffs: dict[Words, float] = {}
    for history in sorted(followers, key=len):
        counts = followers[history]
        total = counts.total() + len(counts)
        backoffs[history] = len(counts) / total
        for word, count in counts.items():
            lower_order = probabilities[(*history[1:], word)] if history else uniform
            probabilities[(*history, word)] = count / total + backoffs[history] * lower_order
    probabilities[(UNKNOWN,)] = backoffs[()] * uniform
    logs = {gram: math.log10(p) for gram, p in probabilities.items()} | {(START,): LOG_ZERO}
    sections = [sorted(gram for gram in logs if len(gram) == n) for n in range(1, order + 1)]
    lines = ["\\data\\", *(f"ngram {n}={len(grams)}" for n, grams in enumerate(sections, 1))]
    for n, grams in enumerate(sections, 1):
        lines += ["", f"\\{n}-grams:"]
        for gram in grams:
            backoff = f"\t{math.log10(backoffs[gram]):.6f}" if gram in backoffs else ""
            lines.append(f"{logs[gram]:.6f}\t{' '.join(gram)}{backoff}")
    return "\n".join([*lines, "", "\\end\\", ""])
