"""Word and character errors, summed over a corpus."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein
from rich.cells import cell_len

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
    """Split into characters for CER. Spaces count, as in jiwer, except beside Chinese ones."""
    return list(_SPACE_BESIDE_HAN.sub("", " ".join(text.split())))


def _edit_counts(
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
    rates = {}
    for name, split in (("wer", words), ("cer", letters)):
        *edits, length = _edit_counts(references, hypotheses, split).sum(0).tolist()
        rates[name] = (sum(edits), length)
    return rates


def assess(
    references: Sequence[str], hypotheses: Sequence[str], speakers: Sequence[str | None]
) -> dict[str, Any]:
    """Return WER and CER, overall and for each speaker, and the counts of each kind of edit.

    `wer_interval` is a 95% confidence interval from 1,000 bootstrap samples of the utterances.
    """
    by_word, by_letter = (_edit_counts(references, hypotheses, split) for split in (words, letters))
    rows: dict[str, list[int]] = defaultdict(list)
    for number, speaker in enumerate(speakers):
        if speaker:
            rows[speaker].append(number)
    rng = np.random.default_rng(0)
    pairs = np.stack([by_word[:, :3].sum(1), by_word[:, 3]], axis=1)
    uniform = np.full(len(pairs), 1 / len(pairs))
    drawn = np.concatenate([rng.multinomial(len(pairs), uniform, 100) @ pairs for _ in range(10)])
    resampled = drawn[:, 0] / drawn[:, 1].clip(min=1)
    names = ("substitutions", "deletions", "insertions", "words")
    return {
        "wer": _rate(by_word),
        "cer": _rate(by_letter),
        **dict(zip(names, by_word.sum(0).tolist(), strict=True)),
        "wer_interval": np.percentile(resampled, [2.5, 97.5]).tolist(),
        "speakers": {
            name: {
                "wer": _rate(by_word[indices]),
                "cer": _rate(by_letter[indices]),
                "utterances": len(indices),
            }
            for name, indices in sorted(rows.items())
        },
    }


def _rate(counts: np.ndarray) -> float:
    return float(counts[:, :3].sum() / max(1, counts[:, 3].sum()))


def aligned(reference: str, hypothesis: str) -> list[str]:
    """Return three aligned lines: the reference, the hypothesis and the edits (S, D or I).

    Stars stand for a word that one of the two texts lacks.
    """
    lines: list[list[str]] = [["ref:"], ["hyp:"], ["    "]]
    for ref, hyp in _pairs(words(reference), words(hypothesis)):
        if ref == _GAP:
            mark = "I"
        elif hyp == _GAP:
            mark = "D"
        else:
            mark = "" if ref == hyp else "S"
        width = max(cell_len(ref), cell_len(hyp), 1)
        for line, word in zip(lines, (ref, hyp, mark), strict=True):
            line.append("*" * width if word == _GAP else word + " " * (width - cell_len(word)))
    return [" ".join(line).rstrip() for line in lines]


def _pairs(ref: list[str], hyp: list[str]) -> Iterator[tuple[str, str]]:
    for _, a, a_end, b, b_end in Levenshtein.opcodes(ref, hyp).as_list():
        yield from itertools.zip_longest(ref[a:a_end], hyp[b:b_end], fillvalue=_GAP)
