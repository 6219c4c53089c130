"""The `data:` keys and the length rule of a CTC recogniser."""

import itertools
from collections.abc import Sequence
from typing import Annotated, Literal

from ...config.rules import OnInitFrom
from ...data.utterance import Utterance
from ...schema import Recipe

Subsampling = Annotated[Literal[1, 2, 3, 4, 8], OnInitFrom.WARN]


def ctc_length_rule(
    recipe: Recipe, utterance: Utterance, symbols: Sequence[str], frames: int
) -> str | None:
    """CTC needs an output frame for each label, and a blank between two equal labels."""
    needed = len(symbols) + sum(a == b for a, b in itertools.pairwise(symbols))
    if frames < needed:
        return f"too short for its text: {frames} frames after subsampling, and it needs {needed}"
    return None
