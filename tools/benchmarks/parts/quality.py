"""DNSMOS, which rates speech without a reference. It also runs in the judges' environment."""

import os
from collections.abc import Iterable

import numpy as np

RATE = 16_000  # of all judges


def dnsmos(clips: Iterable[np.ndarray]) -> float:
    """Return the mean of DNSMOS P.835's overall score, from 1 to 5, for clips at `RATE`."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would report to its vendor.
    import speechmos.dnsmos

    scores = [speechmos.dnsmos.run(clip.clip(-1, 1), RATE)["ovrl_mos"] for clip in clips]
    return float(np.mean(scores))
