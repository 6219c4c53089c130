"""Likeness and quality, against the code of their models' makers."""

import json
from importlib import metadata

import numpy as np
import pytest

from paddlespeech_ckpt.inference.judging.likeness import SpeakerEncoder
from paddlespeech_ckpt.inference.judging.quality import RATE, Dnsmos
from tests.support import runs, speech
from tests.support.processes import ROOT, cli

pytestmark = pytest.mark.pretrained

CLIPS = [speech.CLIPS[0], speech.CLIPS[1] / 50, speech.with_pauses(speech.CLIPS[:3], 1.5)]


@pytest.fixture
def weights():
    return metadata.distribution("resemblyzer").locate_file("resemblyzer/pretrained.pt")


def test_the_embeddings_are_resemblyzers(weights):
    import resemblyzer

    ours, theirs = SpeakerEncoder(weights), resemblyzer.VoiceEncoder("cpu", verbose=False)
    for clip in CLIPS:
        expected = theirs.embed_utterance(resemblyzer.preprocess_wav(clip))
        np.testing.assert_allclose(ours(clip), expected, atol=1e-4)
    for silence in (np.zeros(100, np.float32), np.zeros(RATE, np.float32)):
        assert np.isfinite(ours(silence)).all()


def test_the_quality_is_that_of_speechmos():
    import speechmos.dnsmos

    ours = Dnsmos()
    for clip in CLIPS[1:]:
        assert ours(clip) == pytest.approx(speechmos.dnsmos.run(clip, RATE)["ovrl_mos"], abs=0.01)


def test_evaluate_reports_the_likeness(weights, tmp_path):
    source = runs.write_jsonl(tmp_path / "a.jsonl", speech.ROWS[:2])
    flags = ("--recogniser", speech.BUNDLE, "--speaker-encoder", weights, "--json")
    ended = cli("evaluate", ROOT / "tests/formats/v1/tts", source, *flags).expect(0)
    assert 0 < json.loads(ended.stdout)["likeness"] < 0.9  # The voice is barely trained.
