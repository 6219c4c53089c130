"""What a split holds, in numbers."""

from collections import Counter
from typing import Any

import numpy as np

from .screening import Split

_BINS = 10
_RARE = 3  # occurrences


def summarise(split: Split) -> dict[str, Any]:
    characters: Counter[str] = Counter()
    for utterance in split.utterances:
        characters.update(utterance.text)
    durations = [utterance.seconds for utterance in split.utterances]
    counts, edges = np.histogram(durations, min(_BINS, len(set(durations)) or 1))
    return {
        "utterances": len(split.utterances),
        "seconds": round(split.seconds, 6),
        "speakers": dict(Counter(u.speaker for u in split.utterances if u.speaker).most_common()),
        "sample_rates": dict(sorted(split.rates.items())),
        "durations": [
            {"from": round(low, 2), "to": round(high, 2), "utterances": count}
            for low, high, count in zip(
                edges.tolist(), edges[1:].tolist(), counts.tolist(), strict=False
            )
            if durations
        ],
        "tokens": dict(sorted(characters.items())),
        "rare_tokens": sorted(token for token, count in characters.items() if count <= _RARE),
        "dropped": [dropped.to_json() for dropped in split.dropped],
    }
