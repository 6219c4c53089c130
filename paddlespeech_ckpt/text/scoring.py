"""Word and character errors, summed over a corpus."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_ONE_HAN = re.compile(f"[{_HAN}]")
WORD = re.compile(rf"[{_HAN}]|[^\s{_HAN}]+")
_SPACE_BESIDE_HAN = re.compile(rf" (?=[{_HAN}])|(?<=[{_HAN}]) ")
_GAP = "\0"


def stands_alone(letter: str) -> bool:
    """Chinese is written without spaces, so each of its characters counts as a word."""
    return bool(_ONE_HAN.match(letter))


def words(text: str) -> list[str]:
    return WORD.findall(text)


def letters(text: str) -> list[str]:
    """Spaces count, as they do in jiwer, except beside Chinese characters."""
    return list(_SPACE_BESIDE_HAN.sub("", " ".join(text.split())))


def _counts(
    references: Sequence[str], hypotheses: Sequence[str], split: Callable[[str], list[str]]
) -> np.ndarray:
    """A row for each pair: substitutions, deletions, insertions, the reference's length."""
    rows = []
    for reference, hypothesis in zip(map(split, references), map(split, hypotheses), strict=True):
        edits = [edit.tag for edit in Levenshtein.editops(reference, hypothesis)]
        rows.append([*map(edits.count, ("replace", "delete", "insert")), len(reference)])
    return np.array(rows)


def error_rates(references: Sequence[str], hypotheses: Sequence[str]) -> dict[str, tuple[int, int]]:
    """WER and CER as (errors, reference length), which add up over batches and ranks."""
    totals = {
        name: _counts(references, hypotheses, split).sum(0).tolist()
        for name, split in (("wer", words), ("cer", letters))
    }
    return {name: (sum(edits), length) for name, (*edits, length) in totals.items()}


def assess(
    references: Sequence[str], hypotheses: Sequence[str], speakers: Sequence[str | None]
) -> dict[str, Any]:
    """The rates, in all and by speaker, and a 95% interval from 1,000 resamplings."""
    by_word, by_letter = (_counts(references, hypotheses, split) for split in (words, letters))
    rows: dict[str, list[int]] = defaultdict(list)
    for number, speaker in enumerate(speakers):
        if speaker:
            rows[speaker].append(number)
    rng = np.random.default_rng(0)
    pairs = np.stack([by_word[:, :3].sum(1), by_word[:, 3]], axis=1)
    even = np.full(len(pairs), 1 / len(pairs))
    drawn = np.concatenate([rng.multinomial(len(pairs), even, 100) @ pairs for _ in range(10)])
    resampled = drawn[:, 0] / drawn[:, 1].clip(min=1)
    names = ("substitutions", "deletions", "insertions", "words")
    return {
        "wer": _rate(by_word),
        "cer": _rate(by_letter),
        **dict(zip(names, by_word.sum(0).tolist(), strict=True)),
        "wer_interval": np.percentile(resampled, [2.5, 97.5]).tolist(),
        "speakers": {
            name: {"wer": _rate(by_word[own]), "cer": _rate(by_letter[own]), "utterances": len(own)}
            for name, own in sorted(rows.items())
        },
    }


def _rate(counts: np.ndarray) -> float:
    return float(counts[:, :3].sum() / max(1, counts[:, 3].sum()))


def aligned(reference: str, hypothesis: str) -> list[str]:
    """Two lines, word above word, with stars for a gap, and a third that marks S, D and I."""
    lines: list[list[str]] = [["ref:"], ["hyp:"], ["    "]]
    for said, heard in _pairs(words(reference), words(hypothesis)):
        mark = "I" if said == _GAP else "D" if heard == _GAP else "S" * (said != heard)
        width = max(map(_columns, (said, heard)))
        for line, word in zip(lines, (said, heard, mark), strict=True):
            line.append("*" * width if word == _GAP else word + " " * (width - _columns(word)))
    return [" ".join(line).rstrip() for line in lines]


def _pairs(said: list[str], heard: list[str]) -> Iterator[tuple[str, str]]:
    for _, a, a_end, b, b_end in Levenshtein.opcodes(said, heard).as_list():
        yield from itertools.zip_longest(said[a:a_end], heard[b:b_end], fillvalue=_GAP)


def _columns(word: str) -> int:
    return len(word) + len(_ONE_HAN.findall(word))
