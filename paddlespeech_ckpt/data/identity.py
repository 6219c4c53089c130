"""What tells one version of a split from another."""

from typing import Any

import xxhash

from ..errors import abridge
from .extra import own_columns, phone_columns
from .screening import Split, segment_key


def identity_of(split: Split, with_columns: bool = False) -> dict[str, Any]:
    """Return what a resumed run has to find again. Paths are no part of it, so a corpus may move.

    Args:
        split: The screened utterances.
        with_columns: Whether the listing's other columns count, as for a task that may read them.
    """
    digests = {aspect: xxhash.xxh3_64() for aspect in ("audio", "texts", "speakers")}
    for u in split.utterances:
        digests["audio"].update(repr((u.digest, segment_key(u))).encode())
        digests["texts"].update(ascii((u.text, phone_columns(u.extra))).encode())
        if u.language:
            digests["texts"].update(ascii(u.language).encode())
        if u.phrases:
            digests["texts"].update(ascii([tuple(phrase) for phrase in u.phrases]).encode())
        digests["speakers"].update(ascii(u.speaker).encode())
    identity: dict[str, Any] = {}
    if split.parts and split.name != "train":
        identity["sources"] = [[part.name, len(part.utterances)] for part in split.parts]
    identity["utterances"] = len(split.utterances)
    identity["characters"] = "".join(sorted({c for u in split.utterances for c in u.text}))
    identity |= {aspect: digest.hexdigest() for aspect, digest in digests.items()}
    if with_columns:
        identity["columns"] = _columns_digest(split)
    return identity


def _columns_digest(split: Split) -> str:
    digest = xxhash.xxh3_64()
    for utterance in split.utterances:
        digest.update(ascii(own_columns(utterance.extra)).encode())
    for source in split.sources:
        if source.index:  # Its utterances are only a sample.
            digest.update(source.index.columns_digest.encode())
    return digest.hexdigest()


def differences_of(split: str, stored: dict[str, Any], given: dict[str, Any]) -> list[str]:
    """How two results of `identity_of` differ, in words."""
    # A run that has not recorded the columns has not trained on them.
    recorded = [name for name in ("audio", "texts", "speakers", "columns") if name in stored]
    aspects = [name for name in recorded if stored[name] != given.get(name)]
    found = []
    if stored["utterances"] != given["utterances"]:
        found.append(
            f"the {split} data had {stored['utterances']} utterances, and has {given['utterances']}"
        )
    elif aspects:
        found.append(f"the {split} data differs in its {' and '.join(aspects)}")
    elif stored.get("sources") != given.get("sources"):
        found.append(f"the {split} data differs in its shards, its weights or its sets")
    for verb, have, lack in (("gain", given, stored), ("lose", stored, given)):
        symbols = [repr(c) for c in have["characters"] if c not in lack["characters"]]
        if symbols and split == "train":
            found.append(f"the tokens would {verb} {abridge(symbols, 10)}")
    return found
