"""The part of an example that every voice has: who speaks, and which tokens."""

import functools
from typing import cast

from ..assets import UNNAMED_SPEAKER, Assets
from ..data.batching.batch import Example
from ..data.utterance import Utterance
from ..terminal import log
from ..tokenizers.phonemes import PhonemeTokenizer

_warn_once = functools.cache(log.warning)


def text_example(assets: Assets, utterance: Utterance) -> Example:
    """The utterance's `tokens`, and the number of its speaker as `speakers`."""
    tokenizer = cast(PhonemeTokenizer, assets.tokenizer)
    symbols = tokenizer.symbols_of(utterance)
    speaker = utterance.speaker or UNNAMED_SPEAKER
    if speaker not in assets.speakers:
        _warn_once(f"the voice has no speaker '{speaker}', and is scored as its first instead.")
    if not tokenizer.ids.keys() >= {*symbols}:
        _warn_once("some scored texts have symbols that the voice was not trained on.")
    number = assets.speakers.index(speaker) if speaker in assets.speakers else 0
    return {"tokens": tokenizer.encode_sentence(symbols), "speakers": number}
