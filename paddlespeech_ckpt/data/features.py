"""A split's extracted features, from the cache or computed on the fly."""

import functools
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..audio.preparation import Preparation
from ..errors import ReadError, RunError
from ..process.blas import use_one_blas_thread
from ..process.cores import cores, local_ranks
from ..terminal import log
from .augmentation import Augmentation
from .batching.mixture import Mixture
from .cache.arrays import CachedArrays, CacheReader, key_of
from .cache.filling import pool_size
from .frontends.base import Extractor, Frontend
from .frontends.mel import MelData
from .outages import wait_out
from .probe import read_screened
from .screening import Split, samples_key
from .shards.reading import fetch
from .splits import cache_of, workers_of
from .utterance import Utterance
from .workers import in_processes

_SAMPLED_FOR_STATISTICS = 2000
_SECONDS_FOR_STATISTICS = 1800  # of shards, whose features no cache holds ready
_LARGEST_CACHE_BYTES = 20e9  # for `data.features: auto`
_SURELY_SMALL_SECONDS = 3600
_MOST_DEFAULT_WORKERS = 8  # of a rank
_MOST_DEFAULT_WORKERS_ON_A_CACHE = 4


def nearest_to_normal(speeds: Sequence[float]) -> int:
    """The index of the speed that is nearest to 1."""
    return int(np.argmin(np.abs(np.subtract(speeds, 1))))


class Request(NamedTuple):
    """Asks for the features of one utterance."""

    utterance: Utterance
    number: int  # in the split
    speed_index: int = 0
    seed: tuple[int, ...] | None = None  # of its augmentation; None outside training
    content: bytes | None = None  # its audio file, once that is fetched from a shard

    @property
    def is_damaged(self) -> bool:
        """After `SplitFeatures.with_audio`: whether its shard does not hold what the index says."""
        return bool(self.utterance.packed) and not self.content


@contextmanager
def naming_in_errors(utterance: Utterance) -> Iterator[None]:
    try:
        yield
    except ReadError:
        raise
    except Exception as error:
        raise RunError(
            f"cannot load the utterance '{utterance.id}' ({utterance.place}): "
            f"{type(error).__name__}: {error}"
        ) from error


@dataclass(frozen=True)
class _Features:
    """One utterance's features. The repr of this class names their cache."""

    extract: Extractor
    sample_rate: int
    speed: float

    def __call__(self, utterance: Utterance) -> np.ndarray:
        return self.extract(self.samples(utterance))

    def samples(self, utterance: Utterance, content: bytes | None = None) -> np.ndarray:
        # Speed perturbation: resample, then treat the result as the original rate.
        return read_screened(utterance, self.sample_rate / self.speed, content)

    def key(self, utterance: Utterance) -> int:
        """What identifies an utterance's features within the cache."""
        return samples_key(utterance, utterance.digest)


@dataclass(frozen=True)
class _PreparedFeatures(_Features):
    """The features of trimmed and levelled samples."""

    prepare: Preparation

    def samples(self, utterance: Utterance, content: bytes | None = None) -> np.ndarray:
        return self.prepare(super().samples(utterance, content), _may_trim(utterance))

    def key(self, utterance: Utterance) -> int:
        return key_of(super().key(utterance), _may_trim(utterance))


def _may_trim(utterance: Utterance) -> bool:
    """A manifest's durations are counted from the start of the recording, and fill it."""
    return "durations" not in (utterance.extra or {})


def _features_at(speed: float, frontend: Frontend) -> _Features:
    data = frontend.data
    if isinstance(data, MelData) and (preparation := data.preparation()):
        return _PreparedFeatures(frontend.extract, data.sample_rate, speed, preparation)
    return _Features(frontend.extract, data.sample_rate, speed)


@dataclass(frozen=True)
class _OnTheFly:
    """Computes the features of a batch. It is sent to the worker processes."""

    by_speed: Sequence[_Features]
    augmentation: Augmentation | None
    read_timeout: float

    def __call__(self, requests: Sequence[Request]) -> list[np.ndarray]:
        return [self._compute(request) for request in requests]

    def _compute(self, request: Request) -> np.ndarray:
        with naming_in_errors(request.utterance):
            samples = wait_out(functools.partial(self._samples, request), self.read_timeout)
            return self.by_speed[request.speed_index].extract(samples)

    def _samples(self, request: Request) -> np.ndarray:
        samples = self.by_speed[request.speed_index].samples(request.utterance, request.content)
        if self.augmentation and request.seed:
            # The example draws from the seed itself, so this takes another stream.
            return self.augmentation(samples, np.random.default_rng([*request.seed, 1]))
        return samples


@dataclass(frozen=True)
class _FromCache:
    """Reads the features of a batch. It is sent to the worker processes."""

    by_speed: Sequence[CacheReader]

    def __call__(self, requests: Sequence[Request]) -> list[np.ndarray] | None:
        found = [self.by_speed[request.speed_index].get(request.number) for request in requests]
        matrices = [matrix for matrix in found if matrix is not None]
        return matrices if len(matrices) == len(requests) else None


# `SplitFeatures.extract` in a worker process. It gives None if the cache needs repair.
WorkerExtract = Callable[[Sequence[Request]], list[np.ndarray] | None]


class SplitFeatures:
    """The features of every utterance at every speed. Constructing it fills the cache, if any.

    Args:
        frontend: extracts them.
        split: the screened utterances.
        speeds: those of speed perturbation.
        mixture: all utterances of a training set with shards or weights.
        augmentation: what is done to the samples of a request that has a seed.

    Attributes:
        utterances: all of them, by their numbers.
        screened: those that have been screened: all, but for a sample of large shards.
        sets: the numbers of the utterances of each named set.
    """

    def __init__(
        self,
        frontend: Frontend,
        split: Split,
        speeds: Sequence[float] = (1.0,),
        mixture: Mixture | None = None,
        augmentation: Augmentation | None = None,
    ) -> None:
        use_one_blas_thread()
        self.utterances: Sequence[Utterance] = mixture or split.utterances
        self.screened = split.utterances
        self.mixture = mixture
        self.speeds = speeds
        self.sets = _named_sets(split)
        self.has_shards = any(utterance.packed for utterance in self.screened)
        self._data = data = frontend.data
        self._seconds = float(mixture.seconds.sum(dtype=float)) if mixture else split.seconds
        by_speed = [_features_at(speed, frontend) for speed in speeds]
        self._on_the_fly = _OnTheFly(by_speed, augmentation, data.read_timeout.seconds)
        self.is_cached = (
            frontend.is_cached
            and not (self.has_shards or augmentation)
            and self._is_cache_wanted(split.name, frontend.extract)
        )
        self._caches = [self._fill_cache(split.name, one) for one in by_speed if self.is_cached]

    def cached_bytes(self) -> int:
        """The disk that the cache takes for these features."""
        return sum(cache.stored_bytes() for cache in self._caches)

    def with_audio(self, batches: Sequence[Sequence[Request]]) -> list[list[Request]]:
        """Fetch what these batches need from shards, all together. Raises ReadError."""
        utterances = [request.utterance for batch in batches for request in batch]
        if not any(utterance.packed for utterance in utterances):
            return [list(batch) for batch in batches]
        contents = iter(fetch(utterances, self._data.read_timeout.seconds))
        return [[request._replace(content=next(contents)) for request in one] for one in batches]

    def extract(self, requests: Sequence[Request]) -> list[np.ndarray]:
        """The features for each request."""
        if not self.is_cached:
            return self._on_the_fly(requests)
        features = []
        for request in requests:
            with naming_in_errors(request.utterance):
                features.append(self._caches[request.speed_index][request.number])
        return features

    def extract_ahead(
        self, batches: Iterable[Sequence[Request]]
    ) -> Generator[list[np.ndarray], None, None]:
        """`extract` for each of `batches`, in order, by worker processes if that pays."""
        if self.is_cached:
            return (self.extract(batch) for batch in batches)
        return in_processes(self._on_the_fly, batches, self.workers())

    def workers(self) -> int:
        """How many worker processes a rank may train with. 0 means none."""
        if self._data.workers:
            return self._data.workers if self._data.workers > 1 else 0
        most = _MOST_DEFAULT_WORKERS_ON_A_CACHE if self.is_cached else _MOST_DEFAULT_WORKERS
        return pool_size(min(cores() // local_ranks(), most), self._seconds)

    def for_workers(self) -> WorkerExtract:
        """While worker processes use it, call `keep_in_use` for each batch."""
        if self.is_cached:
            return _FromCache([cache.reader() for cache in self._caches])
        return self._on_the_fly

    def keep_in_use(self) -> None:
        for cache in self._caches:
            cache.keep_in_use()

    def sample(self) -> Iterator[np.ndarray]:
        """Features from all over the split, at the speed nearest to normal."""
        return (self.extract([request])[0] for request in self._spread(_SAMPLED_FOR_STATISTICS))

    def sample_recordings(self, wanted: int) -> Iterator[np.ndarray]:
        """About `wanted` recordings from all over the split, at `data.sample_rate`."""
        for utterance, *_, content in self._spread(wanted):
            read = functools.partial(read_screened, utterance, self._data.sample_rate, content)
            with naming_in_errors(utterance):
                yield wait_out(read, self._data.read_timeout.seconds)

    def _spread(self, wanted: int) -> list[Request]:
        count = len(self.utterances)
        speed_index = nearest_to_normal(self.speeds)
        stride = max(1, count // wanted)
        if self.has_shards:
            stride = max(stride, int(self._seconds // _SECONDS_FOR_STATISTICS))
        requests = [Request(self.utterances[n], n, speed_index) for n in range(0, count, stride)]
        (fetched,) = self.with_audio([requests])
        return [request for request in fetched if not request.is_damaged]

    def _is_cache_wanted(self, name: str, extract: Extractor) -> bool:
        seconds = sum(self._seconds / speed for speed in self.speeds)
        if self._data.features != "auto" or seconds < _SURELY_SMALL_SECONDS:
            return self._data.features != "on_the_fly"
        one_second = np.random.default_rng(0).uniform(-0.1, 0.1, self._data.sample_rate)
        size = seconds * extract(one_second.astype(np.float32)).nbytes
        if size > _LARGEST_CACHE_BYTES:
            log.info(
                "The features of %s are computed on the fly, since a cache would take %.0f GB. "
                "data.features: cache makes one all the same.",
                name,
                size / 1e9,
            )
        return size <= _LARGEST_CACHE_BYTES

    def _fill_cache(self, name: str, compute: _Features) -> CachedArrays:
        keys = [compute.key(utterance) for utterance in self.utterances]
        speed = f" at speed {compute.speed:g}" if compute.speed != 1 else ""
        return CachedArrays(
            cache_of(self._data),
            compute,
            self.utterances,
            keys,
            workers=workers_of(self._data),
            description=f"Features of {name}{speed}",
        )


def _named_sets(split: Split) -> dict[str, range]:
    ends = itertools.accumulate(len(part.utterances) for part in split.parts)
    return {
        part.name.partition("/")[2]: range(end - len(part.utterances), end)
        for part, end in zip(split.parts, ends, strict=True)
        if part.name.startswith(f"{split.name}/")
    }
