"""Whether two recognisers differ by more than noise: a paired bootstrap over utterances."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import xxhash
from rapidfuzz.distance import Levenshtein

from .scoring import words

BY_UTTERANCE = "by_utterance"  # the key of `word_errors` in a set's scores

_ROUNDS = 10
_SAMPLES_PER_ROUND = 1000
# Five utterances all favour one side by chance once in 16 times, yet a bootstrap would trust them.
_FEWEST_DIFFERING = 6


@dataclass(frozen=True)
class Difference:
    wer: float  # the second recogniser's minus the first's
    interval: tuple[float, float]  # with 95% confidence
    differing_utterances: int  # on which their numbers of errors differ
    is_significant: bool


def word_errors(results: Iterable[tuple[object, str, str]]) -> dict[str, str]:
    """Return what `paired_bootstrap` needs of a set, in a form that is short in JSON.

    Args:
        results: for each utterance, what identifies its audio, its reference and its hypothesis.

    Returns:
        A `digest` of the audio and the references, and each utterance's `words` and `errors`. The
        order follows the content, so neither ids, paths nor the order of a listing matter.
    """
    rows = sorted(
        (
            ascii((audio, said := words(reference))),
            len(said),
            Levenshtein.distance(said, words(text)),
        )
        for audio, reference, text in results
    )
    return {
        "digest": xxhash.xxh3_64_hexdigest("\n".join(row[0] for row in rows).encode()),
        "words": " ".join(str(row[1]) for row in rows),
        "errors": " ".join(str(row[2]) for row in rows),
    }


def paired_bootstrap(first: Mapping[str, str], second: Mapping[str, str]) -> Difference | None:
    """Compare two results of `word_errors`. Return None if they are not of the same utterances.

    Each of 10,000 samples draws as many utterances as the set has, the same for both recognisers.
    The difference is significant if the central 95% of the samples' differences exclude zero.
    """
    if first["digest"] != second["digest"]:
        return None
    lengths, before, after = (
        np.array(text.split(), int) for text in (first["words"], first["errors"], second["errors"])
    )
    # Drawing how often each distinct pair occurs is the same, and is quick for a set of any size.
    pairs, counts = np.unique(np.stack([after - before, lengths], 1), axis=0, return_counts=True)
    rng = np.random.default_rng(0)
    shares = counts / len(lengths)
    sums = np.concatenate(
        [rng.multinomial(len(lengths), shares, _SAMPLES_PER_ROUND) @ pairs for _ in range(_ROUNDS)]
    )
    low, high = np.percentile(sums[:, 0] / sums[:, 1].clip(min=1), [2.5, 97.5]).tolist()
    differing = int(np.count_nonzero(after - before))
    return Difference(
        wer=float((after - before).sum() / max(1, lengths.sum())),
        interval=(low, high),
        differing_utterances=differing,
        is_significant=differing >= _FEWEST_DIFFERING and not low <= 0 <= high,
    )
