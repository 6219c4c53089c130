"""Finds the places where two long rows of letters surely agree, which divide their alignment."""

import bisect
import itertools
from collections.abc import Iterator

import numpy as np
from rapidfuzz.distance import Levenshtein

Point = tuple[int, int]  # an index in each row

WIDEST = 2000  # Anchors are sought until they are no further apart, in letters.
_NEAREST = 200  # The aligner is the better judge of details, so it gets room.
_RUN_LENGTHS = (24, 12)


def anchors(first: np.ndarray, second: np.ndarray) -> list[Point]:
    """Return rising points, from (0, 0) to the rows' ends, each in the middle of equal letters."""
    points = [(0, 0), (len(first), len(second))]
    searches = [*((_unique_runs, n) for n in _RUN_LENGTHS), (_repeated_runs, _RUN_LENGTHS[0])]
    for search, length in searches:
        found = points[:1]
        for (a, b), (a_stop, b_stop) in itertools.pairwise(points):
            if max(a_stop - a, b_stop - b) > WIDEST and min(a_stop - a, b_stop - b) >= length:
                for i, j in search(first[a:a_stop], second[b:b_stop], length):
                    if a + i - found[-1][0] >= _NEAREST:
                        found.append((a + i, b + j))
            found.append((a_stop, b_stop))
        points = found
    return points


def _unique_runs(first: np.ndarray, second: np.ndarray, length: int) -> Iterator[Point]:
    """The middles of the runs that each row has once, as many as can be in the same order."""
    first_runs, first_places = _once_each(first, length)
    second_runs, second_places = _once_each(second, length)
    _, i, j = np.intersect1d(first_runs, second_runs, assume_unique=True, return_indices=True)
    order = first_places[i].argsort()
    rows = first_places[i][order] + length // 2
    columns = second_places[j][order] + length // 2
    return ((int(rows[at]), int(columns[at])) for at in _longest_rise(columns))


def _once_each(letters: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the hashes of the runs that occur once, and where they start."""
    hashes = np.zeros(len(letters) - length + 1, np.uint64)
    for shift in range(length):
        hashes *= np.uint64(0x100000001B3)
        hashes += letters[shift : shift + len(hashes)]
    runs, places, counts = np.unique(hashes, return_index=True, return_counts=True)
    return runs[counts == 1], places[counts == 1]


def _longest_rise(values: np.ndarray) -> np.ndarray:
    """Return the indices of a longest increasing subsequence."""
    tails: list[int] = []  # the lowest last value of a subsequence of each length
    lengths = np.zeros(len(values), np.int64)
    for at, value in enumerate(map(int, values)):
        lengths[at] = before = bisect.bisect_left(tails, value)
        tails[before : before + 1] = [value]
    chosen = np.zeros(len(tails), np.int64)
    wanted = len(tails) - 1
    for at in range(len(values) - 1, -1, -1):
        if lengths[at] == wanted:
            chosen[wanted] = at
            wanted -= 1
    return chosen


def _repeated_runs(first: np.ndarray, second: np.ndarray, length: int) -> Iterator[Point]:
    """For a text that says all of its phrases many times: the runs that the fewest edits keep."""
    texts = (row.tobytes().decode("utf-32-le") for row in (first, second))
    for block in Levenshtein.editops(*texts).as_matching_blocks():
        for at in range(length // 2, block.size - length // 2 + 1, length):
            yield block.a + at, block.b + at
