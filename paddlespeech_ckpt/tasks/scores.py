"""Scores as totals and counts, which add up over batches and ranks."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..data.batching.batch import Batch
from ..data.screening import segment_key
from ..data.utterance import Utterance
from ..text import scoring
from ..text.significance import BY_UTTERANCE, word_errors
from ..training.reporter import to_float

Scores = Mapping[str, Any]  # each a mean over a batch's utterances, or (total, count)
Totals = dict[str, tuple[float, float]]


def totals_of(scores: Scores, batch: Batch) -> Totals:
    size = len(batch["utterances"])
    totals = {}
    for name, score in scores.items():
        if isinstance(score, tuple):
            totals[name] = to_float(score[0]), to_float(score[1])
        else:
            totals[name] = to_float(score) * size, size
    return totals


def mean_scores(batches: Iterable[Totals]) -> dict[str, float]:
    sums: dict[str, np.ndarray] = {}
    for totals in batches:
        for name, pair in totals.items():
            sums[name] = sums.get(name, 0) + np.array(pair)
    return {name: float(total / count) for name, (total, count) in sums.items() if count}


def recognition_scores(rows: Iterable[tuple[Utterance, str, str]]) -> dict[str, Any]:
    """The final scores of rows (utterance, reference, hypothesis), with a list of the errors."""
    ordered = sorted(rows, key=lambda row: row[0].id)
    utterances, references, hypotheses = zip(*ordered, strict=True)
    errors = [
        {"id": utterance.id, "reference": reference, "hypothesis": hypothesis}
        for utterance, reference, hypothesis in ordered
        if scoring.words(reference) != scoring.words(hypothesis)
    ]
    scores = scoring.assess(references, hypotheses, [u.speaker for u in utterances])
    keyed = [((u.digest, segment_key(u)), said, heard) for u, said, heard in ordered]
    return scores | {"errors": errors, BY_UTTERANCE: word_errors(keyed)}
