"""The full-size corpora, each in its published layout."""

import dataclasses
import re
from pathlib import Path

from ..sources import read_source
from ..sources.rows import RowReader, listing_lines
from ..sources.rules import Rules
from ..utterance import Utterance

Splits = dict[str, list[Utterance]]


def _hold_out_the_end(utterances: list[Utterance]) -> Splits:
    """Hold out the last 100 utterances for test and the 100 before them for dev.

    In a small corpus, each of the two sets gets a tenth of the utterances instead.
    """
    count = max(1, min(100, len(utterances) // 10))
    return {
        "train": utterances[: -2 * count],
        "dev": utterances[-2 * count : -count],
        "test": utterances[-count:],
    }


def read_ljspeech(folder: Path, rules: Rules) -> Splits:
    """A line has an id, the text as it was printed, and the text as it was read."""
    listing = folder / "metadata.csv"
    lines = (line for _, line in listing_lines(listing, rules.encoding))
    if all(re.fullmatch(r"LJ[^|]*\|[^|]*\|[^|]+", line) for line in lines):
        rules = dataclasses.replace(rules, columns={"text": 3, **rules.columns})
    return _hold_out_the_end(read_source(listing, rules))


def read_csmsc(folder: Path, rules: Rules) -> Splits:
    """Lines alternate: an id and its text with marks `#1` to `#4`, then its pinyin, indented."""
    listing = folder / "ProsodyLabeling/000001-010000.txt"
    read = RowReader(listing, folder / "Wave", rules)
    utterances = []
    for number, line in listing_lines(listing, None):
        if match := re.match(r"(\d+)\s+(.*)", line):
            text = re.sub(r"#\d", "", match[2])
            utterances.append(
                read({"id": match[1], "audio": f"{match[1]}.wav", "text": text}, number)
            )
    return _hold_out_the_end(utterances)


def read_librispeech(folder: Path, rules: Rules) -> Splits:
    """Read every `train-*` part that is present, with dev-clean and test-clean."""
    splits: Splits = {"train": [], "dev": [], "test": []}
    for name, part in (("train", "train-*"), ("dev", "dev-clean"), ("test", "test-clean")):
        for listing in sorted(folder.glob(f"{part}/*/*/*.trans.txt")):
            read = RowReader(listing, rules=rules)
            for number, line in listing_lines(listing, None):
                key, _, text = line.partition(" ")
                row = {"id": key, "audio": f"{key}.flac", "speaker": key.partition("-")[0]}
                splits[name].append(read(row | {"text": text.lower()}, number))
    return splits
