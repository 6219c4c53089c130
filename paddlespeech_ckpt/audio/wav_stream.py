"""Writes a WAV file part by part, also into a pipe."""

from collections.abc import Iterable
from typing import BinaryIO

import av
import numpy as np

# Above 4 GB the file becomes RF64. `bitexact` leaves out FFmpeg's version.
_OPTIONS = {"rf64": "auto", "fflags": "bitexact", "flush_packets": "1"}


def write_wav(file: BinaryIO, parts: Iterable[np.ndarray], rate: int) -> None:
    """Write mono samples in -1..1 with 16 bits. In a pipe, the header leaves the length open."""
    with av.open(file, "w", "wav", container_options=_OPTIONS) as container:
        stream = container.add_stream("pcm_s16le", rate, layout="mono")
        for samples in filter(len, parts):
            row = np.ascontiguousarray(samples[None], np.float32)
            frame = av.AudioFrame.from_ndarray(row, "flt", "mono")
            frame.sample_rate = rate
            container.mux(stream.encode(frame))
            file.flush()
