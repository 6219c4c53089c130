"""The words of festvox_ru with their times. Its labels are of phones, which letters align with."""

import re
from collections.abc import Sequence
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from paddlespeech_ckpt.data.corpora.festvox_ru import labels
from paddlespeech_ckpt.data.utterance import Utterance
from paddlespeech_ckpt.text.transcript import Word

# Letters and phones are aligned by these classes, in which voicing and vowel reduction are lost.
_CYRILLIC = "абвгдеёжзийклмнопрстуфхцчшщыэюя"
_LETTER_CLASSES = str.maketrans(_CYRILLIC, "apfktiawsijklmnaprstufhcqwwiiua", "ъь")
_PHONE_CLASSES = str.maketrans("bvgdzeoy", "pfktsiai")
_LONG_PHONES = {"ch": "q", "sh": "w", "sch": "w", "zh": "w", "ae": "i"}


def labelled_words(corpus: Path, utterance: Utterance) -> list[Word]:
    phones, ends = labels(corpus, utterance.id)
    starts = [0.0, *ends]
    sounded = [number for number, phone in enumerate(phones) if phone != "pau"]
    classes = [_LONG_PHONES.get(phones[n], phones[n][0].translate(_PHONE_CLASSES)) for n in sounded]
    texts = [text for text in map(letters, utterance.text.split()) if text]
    # At a word's start, these vowels begin with the phone j.
    spellings = [re.sub("^(?=[еёюя])", "й", text).translate(_LETTER_CLASSES) for text in texts]
    return [
        Word(text, starts[sounded[own[0]]], ends[sounded[own[-1]]])
        for text, own in zip(texts, aligned(spellings, "".join(classes)), strict=True)
        if own
    ]


def aligned(parts: Sequence[str], other: str) -> list[list[int]]:
    """Return for each of the `parts` the places in `other` that its letters align with."""
    part_of_letter = [number for number, part in enumerate(parts) for _ in part]
    places: list[list[int]] = [[] for _ in parts]
    for step in Levenshtein.opcodes("".join(parts), other):
        if step.tag in ("equal", "replace"):
            for offset in range(step.src_end - step.src_start):
                places[part_of_letter[step.src_start + offset]].append(step.dest_start + offset)
    return places


def letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower())).replace(*"ёе")
