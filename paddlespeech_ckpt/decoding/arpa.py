"""Reads an ARPA file line by line, without keeping a Python object for each n-gram."""

import functools
import math
import re
from array import array
from collections.abc import Callable, Iterable

import numpy as np

from ..errors import InputError
from ..text.normal_form import normalise
from .ngram import LOG_ZERO, NGram, key_of

_HEADING = re.compile(rb"\\(\d+)-grams:")
_END = b"\\end\\"


def read_arpa(
    lines: Iterable[str], source: str, normal_form: Callable[[str], str] = normalise
) -> NGram:
    """Return the model in the `lines` of an ARPA file, which errors call `source`.

    Each word is put into the `normal_form` of the recogniser's text.
    """

    @functools.cache
    def normalised(word: bytes) -> bytes:
        return normal_form(word.decode()).encode()

    keys = array("Q")
    probabilities = array("f")
    backoffs = array("f")
    unigrams: list[str] = []
    order = 0
    for number, line in enumerate(lines, 1):
        # Bytes split at ASCII white space only. A no-break space may be part of a word.
        fields = line.encode().split()
        if not fields:
            continue
        if len(fields) == 1 and (heading := _HEADING.match(fields[0])):
            order = int(heading[1])
        elif fields[0] == _END and keys:
            table = _sorted_table(keys, probabilities, backoffs)
            return NGram(order, _vocabulary(unigrams), table)
        elif order:
            try:
                probability, backoff = _numbers(fields, order)
            except ValueError:
                raise InputError(
                    f"{source}:{number}: expected a probability and {order} word(s)."
                ) from None
            gram = fields[1 : order + 1]
            if not line.isascii():
                gram = [normalised(word) for word in gram]
            if order == 1:
                unigrams.append(gram[0].decode())
            keys.append(key_of(gram))
            probabilities.append(probability)
            backoffs.append(backoff)
    raise InputError(f"{source}: this is not a whole ARPA file: it has no n-grams or no \\end\\.")


def _numbers(fields: list[bytes], order: int) -> tuple[float, float]:
    """Return a line's log probability and back-off weight, or raise ValueError."""
    if len(fields) <= order:
        raise ValueError
    probability = float(fields[0])
    backoff = float(fields[order + 1]) if len(fields) > order + 1 else 0.0
    if math.isfinite(probability + backoff):
        return probability, backoff
    if probability + backoff == -math.inf:  # A weight of zero would turn it into NaN.
        return max(probability, LOG_ZERO), max(backoff, LOG_ZERO)
    raise ValueError


def _sorted_table(keys: array, probabilities: array, backoffs: array) -> bytes:
    """Sort the three columns by key, in place to save memory, and join them."""
    columns = [np.asarray(column) for column in (keys, probabilities, backoffs)]
    ranking = np.argsort(columns[0], kind="stable")
    for column in columns:
        column[:] = column[ranking]
    del ranking
    return b"".join(column.data for column in columns)


def _vocabulary(unigrams: Iterable[str]) -> list[str]:
    """Leave out markers such as <s>, and words with white space, which no hypothesis can hold."""
    return sorted({word for word in unigrams if word.split() == [word] and word[0] != "<"})
