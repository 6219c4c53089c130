"""Aligns the letters of a text with those that were heard. Either may have passages of its own.

Single letters may differ, as in an edit distance. Besides, a whole passage of either side may be
skipped for a fixed cost, which is low if it is whole sentences, or lies between pauses. Skipped
text costs its two edges. Skipped speech costs its two edges, and that of its place in the text.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from .anchors import WIDEST, anchors
from .letters import WILDCARD

MATCH = 40
MISMATCH = -30
GAP = 40  # the usual cost of a letter that the other side lacks
NEVER = 10**6  # as the cost of an edge: no skipped passage begins or ends here


@dataclass(frozen=True)
class Side:
    codes: np.ndarray
    gaps: np.ndarray  # each letter's cost if the other side lacks it
    edges: np.ndarray  # the cost of a skipped passage's edge before each letter, and at the end

    def part(self, letters: np.ndarray, stop: int) -> "Side":
        """Return the `letters` with these indices. The edge after them is that at `stop`."""
        return Side(self.codes[letters], self.gaps[letters], self.edges[np.append(letters, stop)])


@dataclass(frozen=True)
class Alignment:
    partners: np.ndarray  # for each letter of the text, the index of the heard one, or -1
    is_unspoken: np.ndarray  # for each letter of the text, whether its passage was skipped
    is_unscripted: np.ndarray  # the same for each heard letter
    # For each heard letter, how many letters of the text come before it.
    places: np.ndarray


def align(text: Side, heard: Side) -> Alignment:
    """Return the best alignment. Time and memory grow only in step with the length."""
    whole = _all_skipped(text, heard)
    for (a, b), (a_stop, b_stop) in itertools.pairwise(anchors(text.codes, heard.codes)):
        rows = _near_the_ends(a, a_stop)
        columns = _near_the_ends(b, b_stop)
        part = _align_fully(text.part(rows, a_stop), heard.part(columns, b_stop))
        whole.partners[rows] = np.append(columns, -1)[part.partners]
        whole.is_unspoken[rows] = part.is_unspoken
        whole.is_unscripted[columns] = part.is_unscripted
        whole.places[columns] = np.append(rows, a_stop)[part.places]
    np.maximum.accumulate(whole.places, out=whole.places)
    return whole


def _all_skipped(text: Side, heard: Side) -> Alignment:
    return Alignment(
        partners=np.full(len(text.codes), -1),
        is_unspoken=np.ones(len(text.codes), bool),
        is_unscripted=np.ones(len(heard.codes), bool),
        places=np.zeros(len(heard.codes), np.int64),
    )


def _near_the_ends(first: int, stop: int) -> np.ndarray:
    """Far from any anchor, the two sides have nothing in common."""
    if stop - first <= WIDEST:
        return np.arange(first, stop)
    return np.r_[first : first + WIDEST // 2, stop - WIDEST // 2 : stop]


def _align_fully(text: Side, heard: Side) -> Alignment:
    gains = np.where(text.codes[:, None] == heard.codes, np.int8(MATCH), np.int8(MISMATCH))
    is_wild = text.codes == ord(WILDCARD)
    gains[is_wild] = 0
    # A number may begin after a pause. It does not reach across one, into other speech.
    is_digit = (text.codes >= ord("0")) & (text.codes <= ord("9"))
    is_inside_number = (is_wild | is_digit) & (text.edges[:-1] == NEVER)
    gains[np.ix_(is_inside_number, heard.edges[:-1] == 0)] = -2 * GAP
    gains[:, heard.codes == ord(WILDCARD)] = 0
    return _trace_back(_best_scores(text, heard, gains), text, heard, gains)


def _best_scores(text: Side, heard: Side, gains: np.ndarray) -> np.ndarray:
    """Return the table whose cell [i, j] has the best score of i written and j heard letters."""
    scores = np.empty((len(text.codes) + 1, len(heard.codes) + 1), np.int32)
    inserted = np.concatenate([[0], heard.gaps.cumsum()])
    skipping = np.full(len(inserted), -NEVER * 100)  # the best scores in a skipped passage of text
    row = -inserted
    for i, edge in enumerate(text.edges.tolist()):
        if i:
            above = row
            row = above - text.gaps[i - 1]
            np.maximum(row[1:], above[:-1] + gains[i - 1], out=row[1:])
        if edge < NEVER:
            np.maximum(row, skipping - edge, out=row)
        row = np.maximum.accumulate(row + inserted) - inserted
        if edge < NEVER:
            after_skip = np.maximum.accumulate(row - heard.edges) - heard.edges - edge
            row = np.maximum.accumulate(np.maximum(row, after_skip) + inserted) - inserted
            np.maximum(skipping, row - edge, out=skipping)
        scores[i] = row
    return scores


def _trace_back(scores: np.ndarray, text: Side, heard: Side, gains: np.ndarray) -> Alignment:
    result = _all_skipped(text, heard)
    i = len(text.codes)
    j = len(heard.codes)
    while i or j:
        score = scores[i, j]
        if i and j and score == scores[i - 1, j - 1] + gains[i - 1, j - 1]:
            i -= 1
            j -= 1
            result.partners[i] = j
            result.places[j] = i
            result.is_unspoken[i] = result.is_unscripted[j] = False
        elif i and score == scores[i - 1, j] - text.gaps[i - 1]:
            i -= 1
            result.is_unspoken[i] = False
        elif j and score == scores[i, j - 1] - heard.gaps[j - 1]:
            j -= 1
            result.places[j] = i
            result.is_unscripted[j] = False
        else:
            skipped_text = scores[:i, j] - text.edges[:i] - text.edges[i] == score
            if skipped_text.any():
                i = int(skipped_text.argmax())
                continue
            first = int((scores[i, :j] - heard.edges[:j]).argmax())
            result.places[first:j] = i
            j = first
    return result
