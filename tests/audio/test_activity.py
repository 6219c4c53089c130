"""The speech detector, and the cutting of long recordings."""

import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr

from paddlespeech_ckpt.audio import activity
from paddlespeech_ckpt.audio.activity import FRAME_SECONDS, pauses, speech_probabilities
from paddlespeech_ckpt.audio.segments import best_cut, segments
from tests.support import runs
from tests.support.speech import CLIPS, RATE, hiss, tune, with_pauses

CLIP = CLIPS[0]


def has_speech(samples, rate=RATE):
    return activity.has_speech(speech_probabilities(samples, rate))


def test_faint_short_and_noisy_speech_is_heard():
    noisy = hiss(6, 0.01)
    noisy[: len(CLIP)] += CLIP * 0.01 / CLIP.std()  # as loud as the hiss
    loudest = int(np.abs(CLIP).argmax())
    vowel = CLIP[loudest - 800 : loudest + 800]
    over_music = tune(8) / 2
    over_music[4 * RATE :][: len(CLIP)] += CLIP
    clips = [noisy, CLIP / 300, CLIP / 3000, vowel, over_music]
    assert [has_speech(clip) for clip in clips] == [True] * len(clips)


@pytest.mark.corpus
def test_faint_words_that_are_cut_closely_are_heard():
    clips = sorted(runs.SHARED_DATA.glob("fsdd/recordings/*_theo_*.wav"))
    assert len(clips) == 500
    assert [clip.name for clip in clips if not has_speech(*soundfile.read(clip))] == []


@pytest.mark.parametrize("silence", [0, 2, 11.9])
def test_the_onset_of_music_or_of_a_tone_is_not_speech(silence):
    tone = 0.1 * np.sin(2 * np.pi * 440 * np.arange(4 * RATE) / RATE)
    for sound in (tune(4), tone):
        assert not has_speech(np.concatenate([hiss(silence, 1e-4), sound]))


def test_a_stream_scores_the_same_however_it_arrives():
    talk = with_pauses(CLIPS * 2)
    samples, probabilities = zip(
        *activity.scored_blocks(np.array_split(talk, 37), RATE), strict=True
    )
    assert len(samples) > 1
    np.testing.assert_array_equal(np.concatenate(samples), talk)
    np.testing.assert_array_equal(np.concatenate(probabilities), speech_probabilities(talk, RATE))


@pytest.mark.parametrize("rate", [8000, 22050])
def test_pauses_are_found_where_they_are(rate):
    clips = CLIPS * 2
    talk = soxr.resample(with_pauses(clips), RATE, rate)
    found = [pause for pause in pauses(speech_probabilities(talk, rate)) if np.diff(pause) > 1]
    ends = np.cumsum([len(clip) / RATE + 2 for clip in clips])
    np.testing.assert_allclose(found, np.stack([ends - 2, ends], axis=1), atol=0.3)


@pytest.mark.parametrize(("rate", "longest"), [(16000, 9), (22050, 4), (8000, 1)])
def test_segments_add_up_to_the_recording_and_end_in_its_pauses(rate, longest):
    talk = soxr.resample(with_pauses(CLIPS * 2, 0.6), RATE, rate)
    parts = list(segments(talk, rate, longest))
    np.testing.assert_array_equal(np.concatenate([part.samples for part in parts]), talk)
    seconds = [len(part.samples) / rate for part in parts]
    assert [part.start for part in parts] == pytest.approx(np.cumsum([0, *seconds[:-1]]))
    assert max(seconds) <= longest
    assert np.mean(seconds) > longest / 2
    if longest > 1:
        assert all(abs(part.samples[: rate // 10]).max() < 1e-3 for part in parts[1:])


def test_without_a_pause_the_cut_is_where_speech_is_least_likely():
    probabilities = np.ones(100)
    probabilities[[10, 60, 95]] = 0.5, 0.6, 0.5
    assert best_cut(probabilities, 90) == 60


@pytest.mark.parametrize("longest", [6, 30])
def test_long_stretches_without_speech_are_left_out(longest):
    parts = [hiss(5), CLIPS[0], tune(45), CLIPS[1], hiss(4.5), CLIPS[2], np.zeros(9 * RATE)]
    edges = np.cumsum([len(part) / RATE for part in parts])[:-1].reshape(-1, 2)
    kept = segments(np.concatenate(parts), RATE, longest, only_speech=True)
    spans = np.array([(part.start, part.start + len(part.samples) / RATE) for part in kept])
    margins = (spans - edges) * [-1, 1]
    assert margins.min() > 0.1
    assert margins.max() < 0.9


def test_a_short_recording_with_short_pauses_stays_whole():
    talk = np.concatenate([hiss(3.5), with_pauses(CLIPS[:2], 3)])
    (part,) = segments(talk, RATE, 30, only_speech=True)
    np.testing.assert_array_equal(part.samples, talk)
    assert len(part.probabilities) == np.ceil(len(talk) / RATE / FRAME_SECONDS)


def test_memory_does_not_grow_with_the_recording(tmp_path):
    peaks = []
    for seconds in (50, 100):
        soundfile.write(tmp_path / "long.wav", hiss(seconds), RATE)
        tracemalloc.start()
        assert not list(segments(tmp_path / "long.wav", RATE, 8, only_speech=True))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
