"""DNSMOS P.835 (Reddy et al. 2022), which predicts how listeners would rate a sound's quality."""

import math
from importlib import resources
from pathlib import Path

import numpy as np

from ...devices.onnx_session import Session
from ...extras import import_extra

RATE = 16000

_WINDOW = 144160  # samples, which is 9.01 s
_OVERALL = 2  # The first two outputs rate the speech and the background.
_CALIBRATION = np.polynomial.Polynomial([0.04602535, 1.11546468, -0.06766283])  # its makers'


class Dnsmos:
    """Runs the network from Microsoft's wheel, whose own code would also need librosa."""

    def __init__(self) -> None:
        package = resources.files(import_extra("speechmos", "judge", "Rating a voice's quality"))
        self._session = Session(Path(str(package), "dnsmos_models", "sig_bak_ovr.onnx"))

    def __call__(self, samples: np.ndarray) -> float:
        """Return the overall score, from 1 to 5, for `samples` at `RATE`.

        It is the mean over windows a second apart. A short clip is doubled until it fills one.
        """
        doublings = max(0, math.ceil(math.log2(_WINDOW / len(samples))))
        samples = np.tile(samples.astype(np.float32), 2**doublings)
        count = max(1, len(samples) // RATE - _WINDOW // RATE)
        windows = (samples[None, second * RATE :][:, :_WINDOW] for second in range(count))
        scores = [self._session({"input_1": window})[0][0, _OVERALL] for window in windows]
        return float(_CALIBRATION(np.array(scores)).mean())
