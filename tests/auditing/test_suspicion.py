"""The score of a text, on made-up hearings, and the faults of the audio."""

import numpy as np
import pytest

from paddlespeech_ckpt.auditing.comparison import Comparison
from paddlespeech_ckpt.auditing.findings import findings_of
from paddlespeech_ckpt.auditing.listening import Hearing, Listener, clipped_share
from paddlespeech_ckpt.data.utterance import Utterance
from tests.support import speech

SENTENCES = [
    "The morning train was late again",
    "She keeps her bicycle behind the shed",
    "We planted onions along the wall",
    "Nobody remembers who built that bridge",
    "Please bring a warm jacket tomorrow",
    "His brother repairs old clocks for a living",
    "A quiet river runs through the valley",
]
SECONDS_A_LETTER = 0.08


def judged(*changed, language="en"):
    """The findings of rows (text, heard) or (text, heard, seconds), among those of right ones."""
    rows = [*changed, *((text, text) for text in SENTENCES)]
    utterances = []
    hearings = []
    for line, (text, heard, *given) in enumerate(rows, 1):
        seconds = given[0] if given else SECONDS_A_LETTER * len(heard)
        utterances.append(Utterance(f"u{line}", "", text, source="list", line=line))
        hearings.append(Hearing(heard, language, seconds, 0, digest=str(line)))
    findings = findings_of(utterances, hearings, max_score=0.5)
    assert not any(finding.faults for finding in findings[len(changed) :])
    return findings[: len(changed)]


WHOLE = "Every winter the children skate on the frozen pond"


@pytest.mark.parametrize(
    ("text", "heard", "fault"),
    [
        ("Every winter the children", WHOLE, "extra speech"),
        ("skate on the frozen pond", WHOLE, "extra speech"),
        ("Every winter the frozen pond", WHOLE, "extra speech"),
        (WHOLE, "Every winter the children", "extra text"),
        ("My uncle sold his fishing boat last August, you know", WHOLE, "other words"),
        ("Каждую зиму дети катаются по замёрзшему пруду на коньках", WHOLE, "another language"),
        (WHOLE, "", "nothing heard"),
    ],
)
def test_each_fault_is_found_and_named(text, heard, fault):
    (finding,) = judged((text, heard))
    assert finding.faults == [fault]


def test_swapped_rows_name_each_other():
    other = "My uncle sold his fishing boat last August"
    first, second = judged((WHOLE, other), (other, WHOLE))
    assert first.faults == ["another row's text: 'u2' on line 2 fits"]
    assert second.faults == ["another row's text: 'u1' on line 1 fits"]


def test_an_accent_and_a_slow_speaker_are_no_faults_and_rank_below_a_cut():
    accent = (WHOLE, "Avery win to de chill drain escape under frozen pound")
    slow = (WHOLE, WHOLE, 20)
    cut = ("Every winter the children skate on", WHOLE)
    findings = judged(accent, slow, cut)
    assert [bool(finding.faults) for finding in findings] == [False, False, True]
    assert findings[0].score > findings[1].score


def test_a_chinese_text_that_is_cut_short():
    whole = "今天早上的火车又晚点了我们只好坐汽车去"
    cut, right = judged((whole[:11], whole, 4.6), (whole, whole.replace("坐", "做"), 4.6))
    assert (cut.faults, right.faults) == (["extra speech"], [])


@pytest.mark.parametrize(
    ("text", "heard"),
    [
        ("CAFÉ [noise] au-lait", "Cafe au lait."),
        ("<|0.00|>Good morning.<|1.50|>", "good morning"),
        ("SIX ONE SIX ZERO", "6160."),
        ("42 boats", "forty-two boats"),
    ],
)
def test_what_is_not_spoken_differently_is_no_difference(text, heard):
    assert Comparison.of(text, heard, "en").agreement == 1


@pytest.mark.parametrize(("fitting", "common"), [(0, "en"), (1, "en"), (6, None)])
def test_a_language_is_common_if_nearly_all_texts_that_fit_have_it(monkeypatch, fitting, common):
    """Six rows are detected as Chinese. Where the text does not fit, an accent has caused that."""
    heard = [(WHOLE, "en")] * 14 + [(WHOLE, "zh")] * fitting + [("谢谢", "zh")] * (6 - fitting)
    hearings = [Hearing(text, language, 1, 0, "") for text, language in heard]
    monkeypatch.setattr(Listener, "_hear", lambda self, group: hearings)
    listener = Listener(recogniser=None, model_digest="", stored=None, read_timeout=0)
    assert listener.common_language([Utterance("", "", WHOLE)] * 20) == common


def test_clipping_is_found_at_any_level():
    clip = speech.CLIPS[0] / np.abs(speech.CLIPS[0]).max()
    clipped = np.clip(4 * clip, -1, 1)
    assert clipped_share(clip) == 0
    assert clipped_share(clipped) == pytest.approx((np.abs(clip) >= 0.25).mean(), rel=0.05)
    assert clipped_share(clipped / 3) > 0.01
