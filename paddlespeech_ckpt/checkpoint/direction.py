"""Whether a lower or a higher value of a metric is better."""

import re
from typing import Literal

Mode = Literal["min", "max"]

_WORDS: dict[Mode, set[str]] = {
    "min": {
        *("loss", "error", "errors", "err", "distance", "distortion", "perplexity", "ppl", "nll"),
        *("wer", "cer", "ter", "ser", "der", "eer", "mcd", "mse", "rmse", "mae", "l1", "l2", "kl"),
    },
    "max": {
        *("accuracy", "acc", "f1", "precision", "recall", "auc", "uar", "bleu", "similarity"),
        *("likeness", "pesq", "stoi", "mos", "dnsmos", "snr", "sdr", "sisnr", "sisdr"),
    },
}
# The phone error rate, and the terms of the built-in losses. In a longer name they say nothing.
_LOWER_AS_WHOLE_NAMES = {
    *("per", "ctc", "attention", "mel", "magnitude", "duration", "pitch", "energy", "alignment"),
}
_NEGATIONS = {"neg", "negative", "minus", "inverse", "no", "free"}


def direction_of(metric: str) -> Mode | None:
    """The mode of a usual metric, such as "max" for `dev/top5_accuracy`. None for other names."""
    name = metric.rpartition("/")[2].lower()
    if name in _LOWER_AS_WHOLE_NAMES:
        return "min"
    words = set(re.split(r"[^a-z0-9]+", name))
    modes = [mode for mode, known in _WORDS.items() if words & known]
    if len(modes) != 1 or words & _NEGATIONS:
        return None
    return modes[0]
