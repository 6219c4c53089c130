"""Word and character errors."""

import re
from collections.abc import Sequence

import kaldialign

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_WORD = re.compile(rf"[{_HAN}]|[^\s{_HAN}]+")
_SPACE_BESIDE_HAN = re.compile(rf" (?=[{_HAN}])|(?<=[{_HAN}]) ")


def words(text: str) -> list[str]:
    """Chinese is written without spaces, so each of its characters counts as a word."""
    return _WORD.findall(text)


def letters(text: str) -> list[str]:
    """Spaces count, as they do in jiwer, except beside Chinese characters."""
    return list(_SPACE_BESIDE_HAN.sub("", " ".join(text.split())))


def error_rates(references: Sequence[str], hypotheses: Sequence[str]) -> dict[str, tuple[int, int]]:
    """WER and CER as (errors, reference length), which add up over batches and ranks."""
    rates = {}
    for name, split in (("wer", words), ("cer", letters)):
        pairs = [(split(r), split(h)) for r, h in zip(references, hypotheses, strict=True)]
        errors = sum(kaldialign.edit_distance(r, h)["total"] if r else len(h) for r, h in pairs)
        rates[name] = errors, sum(len(reference) for reference, _ in pairs)
    return rates
