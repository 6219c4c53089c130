"""The Free Spoken Digit Dataset: `recordings/DIGIT_SPEAKER_TAKE.wav`."""

import re
from pathlib import Path

from ..utterance import Utterance

_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def read_fsdd(folder: Path) -> dict[str, list[Utterance]]:
    """Takes 0 to 4 are the official test set. Takes 5 to 7 are set aside as the dev set."""
    splits: dict[str, list[Utterance]] = {"train": [], "dev": [], "test": []}
    for path in sorted(folder.glob("recordings/*.wav")):
        match = re.fullmatch(r"(\d)_(\w+)_(\d+)", path.stem)
        if match:
            digit = int(match[1])
            speaker = match[2]
            take = int(match[3])
            utterance = Utterance(path.stem, str(path), _WORDS[digit], speaker, source=str(folder))
            if take < 5:
                splits["test"].append(utterance)
            elif take < 8:
                splits["dev"].append(utterance)
            else:
                splits["train"].append(utterance)
    return splits
