"""What tells one version of a split from another."""

from typing import Any

import xxhash

from ..errors import abridge
from .screening import Split, segment_key


def identity_of(split: Split) -> dict[str, Any]:
    """What a resumed run has to find again. Paths are no part of it, so a corpus may move."""
    digests = {aspect: xxhash.xxh3_64() for aspect in ("audio", "texts", "speakers")}
    for u in split.utterances:
        digests["audio"].update(repr((u.digest, segment_key(u))).encode())
        digests["texts"].update(ascii((u.text, u.extra)).encode())
        if u.language:
            digests["texts"].update(ascii(u.language).encode())
        digests["speakers"].update(ascii(u.speaker).encode())
    sets = [[part.name, len(part.utterances)] for part in split.parts if split.name != "train"]
    return {
        **({"sources": sets} if sets else {}),
        "utterances": len(split.utterances),
        "characters": "".join(sorted({c for u in split.utterances for c in u.text})),
    } | {aspect: digest.hexdigest() for aspect, digest in digests.items()}


def differences_of(split: str, stored: dict[str, Any], given: dict[str, Any]) -> list[str]:
    """How two results of `identity_of` differ, in words."""
    found = []
    if stored["utterances"] != given["utterances"]:
        found.append(
            f"the {split} data had {stored['utterances']} utterances, and has {given['utterances']}"
        )
    elif aspects := [
        name for name in ("audio", "texts", "speakers") if stored[name] != given[name]
    ]:
        found.append(f"the {split} data differs in its {' and '.join(aspects)}")
    elif stored.get("sources") != given.get("sources"):
        found.append(f"the {split} data differs in its shards, its weights or its sets")
    for verb, have, lack in (("gain", given, stored), ("lose", stored, given)):
        symbols = [repr(c) for c in have["characters"] if c not in lack["characters"]]
        if symbols and split == "train":
            found.append(f"the tokens would {verb} {abridge(symbols, 10)}")
    return found
