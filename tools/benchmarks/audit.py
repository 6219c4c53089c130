"""Spoil 3% of the texts that `data audit` has heard, and count how many it then ranks worst.

python -m tools.benchmarks audit RANKED [--half first|second] [--seeds N...]

RANKED is the --out of `data audit` on a source with right texts. No audio is heard again.
The score was chosen on the first half of the speakers of speechocean762's training set.
"""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import jsonlines
import numpy as np

from paddlespeech_ckpt.auditing.listening import Hearing
from paddlespeech_ckpt.auditing.suspicion import suspicions
from paddlespeech_ckpt.cli.data_audit import MAX_SCORE
from paddlespeech_ckpt.data.utterance import Utterance

from .parts import command_line

SPOILED_SHARE = 0.03
WORST_SHARE = 0.05
HALVES = ("first", "second")

# From the chosen texts, and those of some other rows, to the spoiled ones.
Spoil = Callable[[list[str], list[str], np.random.Generator], list[str]]


def swapped(texts: list[str], others: list[str], rng: np.random.Generator) -> list[str]:
    """Each row has the next one's text."""
    return [*texts[1:], texts[0]]


def cut_short(texts: list[str], others: list[str], rng: np.random.Generator) -> list[str]:
    """The last 30 to 70% of the words are missing, but never none or all."""
    cut = []
    for words in map(str.split, texts):
        lost = np.clip(round(len(words) * rng.uniform(0.3, 0.7)), 1, len(words) - 1)
        cut.append(" ".join(words[:-lost]))
    return cut


def swapped_or_cut(texts: list[str], others: list[str], rng: np.random.Generator) -> list[str]:
    half = len(texts) // 2
    return swapped(texts[:half], others, rng) + cut_short(texts[half:], others, rng)


def replaced(texts: list[str], others: list[str], rng: np.random.Generator) -> list[str]:
    """The right text is nowhere in the source."""
    return others


def lengthened(texts: list[str], others: list[str], rng: np.random.Generator) -> list[str]:
    """A sentence follows that is never spoken."""
    return [f"{text} {other}" for text, other in zip(texts, others, strict=True)]


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("ranked", type=Path)
    parser.add_argument("--half", choices=HALVES, help="only every other speaker")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(100, 120))
    parser.add_argument("--language", default="en", help="in which to read numbers")
    arguments = parser.parse_args()
    utterances, hearings = read(arguments.ranked, arguments.half, arguments.language)
    scores = np.array([suspicion.score for suspicion in suspicions(utterances, hearings)])
    print(
        f"{len(scores)} right texts, of which --keep leaves out {(scores > MAX_SCORE).mean():.1%}"
    )
    for spoil in (swapped_or_cut, swapped, cut_short, replaced, lengthened):
        rounds = np.array([measure(utterances, hearings, spoil, s) for s in arguments.seeds])
        in_worst, left_out = rounds.T
        print(
            f"{spoil.__name__:15} in the worst {WORST_SHARE:.0%}: {in_worst.mean():.1%} "
            f"({in_worst.min():.1%} to {in_worst.max():.1%}); left out: {left_out.mean():.1%}"
        )


def read(ranked: Path, half: str | None, language: str) -> tuple[list[Utterance], list[Hearing]]:
    with jsonlines.open(ranked) as lines:
        rows = sorted((row for row in lines if "heard" in row), key=lambda row: row["id"])
    if half:
        speakers = sorted({row["speaker"] for row in rows})[HALVES.index(half) :: 2]
        rows = [row for row in rows if row["speaker"] in speakers]
    utterances = [Utterance(row["id"], "", row["text"], row.get("speaker")) for row in rows]
    hearings = [Hearing(row["heard"], language, row["speech_seconds"], 0, "") for row in rows]
    return utterances, hearings


def with_spoiled_texts(
    utterances: list[Utterance], spoil: Spoil, seed: int
) -> tuple[list[Utterance], list[int]]:
    """Return all utterances, and the numbers of the spoiled ones."""
    rng = np.random.default_rng(seed)
    count = round(SPOILED_SHARE * len(utterances))
    drawn = [n for n in rng.permutation(len(utterances)).tolist() if " " in utterances[n].text]
    texts = [utterances[number].text for number in drawn]
    chosen = drawn[:count]
    spoiled = list(utterances)
    for number, text in zip(chosen, spoil(texts[:count], texts[-count:], rng), strict=True):
        spoiled[number] = dataclasses.replace(utterances[number], text=text)
    return spoiled, chosen


def measure(
    utterances: list[Utterance], hearings: list[Hearing], spoil: Spoil, seed: int
) -> tuple[float, float]:
    """Return the shares of the spoiled texts that rank among the worst, and that are left out."""
    spoiled, chosen = with_spoiled_texts(utterances, spoil, seed)
    scores = np.array([suspicion.score for suspicion in suspicions(spoiled, hearings)])
    worst = np.argsort(-scores, kind="stable")[: round(WORST_SHARE * len(scores))]
    return np.isin(chosen, worst).mean(), (scores[chosen] > MAX_SCORE).mean()
