"""How likely each text is wrong, and in which way.

Each fault has a score in log odds. Their weights were fitted on spoiled texts of speechocean762,
as whisper-tiny hears it, and rounded: see `tools/benchmarks/audit.py`.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import Indel

from ..data.utterance import Utterance
from .comparison import Comparison
from .listening import Hearing

_DOUBTFUL_AGREEMENT = 0.6
_MOST_DOUBTFUL = 3000  # Each is compared with each.
_CHANCE_AGREEMENT = 0.5  # Few unrelated texts reach it.
_CLEAR_LEAD = 0.1  # of another row's text, before the user is told of it
_FEWEST_OF_A_SPEAKER = 5  # utterances, to tell what is usual
_USUAL_SPREAD = 0.3  # by which a right text's agreement may fall below its speaker's usual one
_SLACK_SECONDS = 0.3  # by which a short utterance's length varies anyway


@dataclass(frozen=True, slots=True)
class Suspicion:
    score: float  # from 0 to 1
    fault: str  # the likeliest one, however unlikely
    fitting: Utterance | None  # another row, whose text is what was heard here


class _Rival(NamedTuple):
    utterance: Utterance
    lead: float  # in agreement, over the row's own text and all others


def suspicions(utterances: Sequence[Utterance], hearings: Sequence[Hearing]) -> list[Suspicion]:
    """Judge each utterance's text, given the `hearings` of all."""
    comparisons = [
        Comparison.of(utterance.text, hearing.text, hearing.language)
        for utterance, hearing in zip(utterances, hearings, strict=True)
    ]
    slowness = _slowness(utterances, hearings, comparisons)
    usual = _usual([comparison.agreement for comparison in comparisons], utterances)
    rivals = _rivals(utterances, comparisons)
    return [
        _suspicion(comparison, usual[number], slowness[number], rivals.get(number))
        for number, comparison in enumerate(comparisons)
    ]


def _suspicion(
    comparison: Comparison, usual_agreement: float, slowness: float, rival: _Rival | None
) -> Suspicion:
    letters = max(len(comparison.written), len(comparison.heard))
    # The better the model hears a speaker, the more is expected of a text.
    expected = max(_CHANCE_AGREEMENT, usual_agreement - _USUAL_SPREAD)
    # The longer two texts are, the less likely a poor agreement is the model's bad luck.
    disagreement = (expected - comparison.agreement) * math.sqrt(letters)
    lead = rival.lead if rival else 0
    odds = {
        "other words": 4 * disagreement + 40 * lead - 4,
        "extra speech": _odds_of_surplus(comparison.extra_speech, slowness),
        # A recogniser leaves out words more often than it invents them.
        "extra text": _odds_of_surplus(comparison.extra_text, -slowness) - 2,
    }
    fault = max(odds, key=lambda name: odds[name])
    likelihood = (1 + math.tanh(odds[fault] / 2)) / 2  # the logistic function
    # Among the texts that have none of these faults, small differences decide.
    score = likelihood + (1 - likelihood) * (1 - comparison.agreement) / 10
    fitting = rival.utterance if rival and lead >= _CLEAR_LEAD else None
    if fitting:
        fault = "another row's text"
    elif not comparison.heard:
        fault = "nothing heard"
    elif comparison.agreement < _CHANCE_AGREEMENT and comparison.has_two_scripts:
        fault = "another language"
    return Suspicion(round(score, 4), fault, fitting)


def _odds_of_surplus(surplus: float, by_the_clock: float) -> float:
    """The clock can only confirm a surplus. By itself, it would blame those who hesitate."""
    return 2 * surplus + 15 * min(by_the_clock, 0.3 * surplus) - 9


def _slowness(
    utterances: Sequence[Utterance], hearings: Sequence[Hearing], comparisons: Sequence[Comparison]
) -> list[float]:
    """The log of how much longer each one's speech is than its text takes at its speaker's pace.

    It does not depend on the recogniser, which may invent words or stop early.
    """
    lengths = [max(1, len(comparison.written)) for comparison in comparisons]
    paces = [hearing.speech_seconds / n for hearing, n in zip(hearings, lengths, strict=True)]
    slowness = []
    for hearing, length, pace in zip(hearings, lengths, _usual(paces, utterances), strict=True):
        ratio = (hearing.speech_seconds + _SLACK_SECONDS) / (length * pace + _SLACK_SECONDS)
        slowness.append(math.log(ratio))
    return slowness


def _usual(values: Sequence[float], utterances: Sequence[Utterance]) -> list[float]:
    """For each utterance, the median of its speaker's values, or of all if those are few."""
    speakers = [(utterance.speaker, utterance.language) for utterance in utterances]
    by_speaker = defaultdict(list)
    for speaker, value in zip(speakers, values, strict=True):
        by_speaker[speaker].append(value)
    medians = {
        speaker: statistics.median(own)
        for speaker, own in by_speaker.items()
        if len(own) >= _FEWEST_OF_A_SPEAKER
    }
    overall = statistics.median(values)
    return [medians.get(speaker, overall) for speaker in speakers]


def _rivals(
    utterances: Sequence[Utterance], comparisons: Sequence[Comparison]
) -> dict[int, _Rival]:
    """The rows whose speech fits another's text best, by their numbers.

    If lines were swapped or shifted, that other row fits badly too. So only those are searched.
    """
    by_agreement = sorted(range(len(comparisons)), key=lambda n: comparisons[n].agreement)
    worst = by_agreement[:_MOST_DOUBTFUL]
    doubtful = [n for n in worst if comparisons[n].agreement < _DOUBTFUL_AGREEMENT]
    owners = {comparisons[number].written: utterances[number] for number in doubtful}
    texts = list(owners)
    rivals = {}
    for number in doubtful:
        comparison = comparisons[number]
        floor = max(_CHANCE_AGREEMENT, comparison.agreement)
        matches = process.extract(
            comparison.heard, texts, scorer=Indel.normalized_similarity, limit=2, score_cutoff=floor
        )
        if matches:
            text, best, _ = matches[0]
            second = matches[1][1] if len(matches) > 1 else floor
            rivals[number] = _Rival(owners[text], best - second)
    return rivals
