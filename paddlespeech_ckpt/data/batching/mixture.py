"""A training set of several sources, or of shards, as one sequence of utterances."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..cache.arrays import key_of
from ..screening import Split
from ..utterance import Utterance


class Mixture(Sequence[Utterance]):
    """The utterances of `train`'s sources, one source after another.

    Of large shards, `train` holds only the screened sample. The others are added here, as numbers.

    Args:
        train: the screened training set.
        max_seconds: unscreened utterances that are longer are left out.
        normalise: brings the text of an utterance from an index into the model's form, in place.

    Attributes:
        seconds: each utterance's duration.
        sources: each source's number of utterances, and its weight.
    """

    def __init__(
        self, train: Split, max_seconds: float, normalise: Callable[[Utterance], object]
    ) -> None:
        self._normalise = normalise
        self._splits = [split for split in train.sources if split.utterances]
        self._members = [_members_of(split, max_seconds) for split in self._splits]
        pairs = list(zip(self._splits, self._members, strict=True))
        self._firsts = [0, *itertools.accumulate(map(len, self._members))]
        self.sources = tuple((len(members), split.weight) for split, members in pairs)
        self.seconds = np.concatenate(
            [
                split.index.seconds[members] if split.index else [u.seconds for u in members]
                for split, members in pairs
            ],
            dtype=np.float32,
        )

    @staticmethod
    def is_needed_for(train: Split) -> bool:
        """Whether `train` is more than a list that is read in any order, once in an epoch."""
        return any(split.index or split.weight != 1 for split in train.sources)

    @property
    def identity(self) -> list[list[Any]]:
        """What a resumed run has to find again, beside the screened utterances."""
        digests = [split.index.digest if split.index else None for split in self._splits]
        return [[*source, digest] for source, digest in zip(self.sources, digests, strict=True)]

    def examples(self) -> list[Utterance]:
        """Return utterances with every symbol and speaker of the large shards.

        They stand for the unscreened utterances, even if they themselves are not trained on.
        """
        indexes = [split.index for split in self._splits if split.index]
        examples = [index[number] for index in indexes for number in index.examples]
        for utterance in examples:
            self._normalise(utterance)
        return examples

    def describe(self) -> Iterator[str]:
        """Yield a line for each source, with its size and its share of an epoch."""
        parts = np.split(self.seconds, self._firsts[1:-1])
        hours = [part.sum(dtype=np.float64) / 3600 for part in parts]
        total = np.dot(hours, [split.weight for split in self._splits])
        for split, part, own in zip(self._splits, parts, hours, strict=True):
            line = f"{split.name}: {len(part):,} utterances, {own:,.2f} hours"
            if len(parts) > 1:
                line += f", which are {own * split.weight / total:.1%} of an epoch"
            if split.index and (checked := len(split.index.sample)) < len(split.index):
                line += f". {checked:,} are screened now, and the others as they are read"
            yield f"{line}."

    def __len__(self) -> int:
        return self._firsts[-1]

    def __getitem__(self, number: Any) -> Any:
        source = bisect.bisect_right(self._firsts, number) - 1
        member = self._members[source][number - self._firsts[source]]
        index = self._splits[source].index
        if not index:
            return member
        utterance = index[member]
        self._normalise(utterance)
        return utterance


def _members_of(split: Split, max_seconds: float) -> Any:
    """A listing's utterances, or the numbers of an index's."""
    if not split.index:
        # The plan takes neighbours together, and a listing is often sorted by speaker.
        return sorted(split.utterances, key=lambda utterance: key_of(utterance.id))
    is_used = split.index.seconds <= max_seconds
    is_used[split.index.sample] = False
    is_used[[u.packed.number for u in split.utterances if u.packed]] = True
    return np.arange(len(is_used), dtype=np.uint32)[is_used]
