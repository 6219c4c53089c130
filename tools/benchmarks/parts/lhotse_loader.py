"""Lhotse's rate from our shards to batches, for `shards`. Runs in its environment.

The audio stays in our tar files, and Lhotse gets its own manifest for them, as in its Shar format.
It neither normalises nor augments, which our loader does as well.
"""

import statistics
import sys
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lhotse
import torch
from lhotse.dataset import DynamicBucketingSampler, OnTheFlyFeatures


class Shards:
    """Reads the tar files from start to end, and yields cuts that hold their FLAC bytes."""

    def __init__(self, folder: Path) -> None:
        self._paths = sorted(folder.glob("*.tar"))
        # Its manifests are made before the clock starts, as our index is.
        self._cuts = [
            lhotse.Recording.from_bytes(content, name).to_cut() for name, content in self._files()
        ]

    def _files(self) -> Iterator[tuple[str, bytes]]:
        for path in self._paths:
            with tarfile.open(path, "r:") as tar:
                for member in tar:
                    if member.name.endswith(".flac") and (file := tar.extractfile(member)):
                        yield member.name, file.read()

    def __iter__(self) -> Iterator[Any]:
        for cut, (_, content) in zip(self._cuts, self._files(), strict=True):
            cut.recording.sources[0].source = content
            yield cut


def main(folder: str, batch_seconds: str, passes: str) -> None:
    torch.set_num_threads(1)
    cuts = lhotse.CutSet(Shards(Path(folder)))
    sampler = DynamicBucketingSampler(cuts, max_duration=float(batch_seconds), shuffle=True)
    features, rates = OnTheFlyFeatures(lhotse.Fbank(lhotse.FbankConfig(num_mel_bins=80))), []
    for _ in range(int(passes)):
        began, seconds = time.perf_counter(), 0.0
        for batch in sampler:
            features(batch)
            seconds += sum(cut.duration for cut in batch)
        rates.append(seconds / (time.perf_counter() - began))
    print(f"Lhotse {lhotse.__version__}: {statistics.median(rates):.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
