"""Loudness, trimming and bandwidth. The ffmpeg program's meter is the oracle of loudness."""

import re
import shutil
import subprocess

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt.audio.bandwidth import bandwidth
from paddlespeech_ckpt.audio.io import resample
from paddlespeech_ckpt.audio.loudness import level, loudness
from paddlespeech_ckpt.audio.preparation import Preparation, speech_span
from tests.support.speech import CLIPS, RATE, hiss, with_pauses


@pytest.mark.parametrize("rate", [8000, 22050, 96000])
def test_loudness_is_what_ffmpeg_measures(tmp_path, rate):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the ffmpeg program")
    # The pauses and the quiet clip fall under the two gates.
    samples = resample(with_pauses([CLIPS[0], CLIPS[1] / 20, CLIPS[2] / 2]), RATE, rate)
    soundfile.write(tmp_path / "a.wav", samples, rate, "FLOAT")
    meter = "aresample=48000,ebur128"  # The standard gives its filters for that rate.
    command = ["ffmpeg", "-nostdin", "-i", tmp_path / "a.wav", "-af", meter, "-f", "null", "-"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    expected = float(re.findall(r"I: +(\S+) LUFS", said)[-1])
    assert loudness(samples, rate) == pytest.approx(expected, abs=0.1)


def test_the_standards_own_tone_has_its_loudness():
    tone = np.sin(2 * np.pi * 997 * np.arange(RATE) / RATE)
    assert loudness(tone, RATE) == pytest.approx(-3.01, abs=0.02)


@given(st.sampled_from(range(len(CLIPS))), st.floats(0.05, 3), st.floats(-40, -25))
def test_levelling_reaches_its_target(number, gain, lufs):
    levelled = level(CLIPS[number] * gain, RATE, lufs)
    assert levelled.dtype == np.float32
    assert loudness(levelled, RATE) == pytest.approx(lufs, abs=0.05)


def test_levelling_never_clips():
    assert abs(level(CLIPS[0], RATE, -6)).max() == pytest.approx(0.99)


@pytest.mark.parametrize("noise_decibels", [-120, -50, -30])
@pytest.mark.parametrize("offset", [0, 0.1])
def test_trimming_keeps_the_speech_and_its_pauses_and_drops_a_click(noise_decibels, offset):
    word = hiss(0.5, 0.1)
    samples = np.pad(np.concatenate([word, np.zeros(RATE), word]), (RATE, 2 * RATE))
    samples += hiss(5, 0.1 * 10 ** (noise_decibels / 20)) + offset
    samples[800:900] += 0.5
    span = speech_span(samples, RATE)
    assert (span.start / RATE, span.stop / RATE) == pytest.approx((0.9, 3.1), abs=0.011)


@given(st.integers(0, 4000), st.sampled_from([0, 1e-9, 0.1]))
def test_what_has_no_speech_to_find_keeps_its_length(length, noise):
    prepared = Preparation(RATE, True, -23)(hiss(length / RATE, noise))
    assert len(prepared) == length
    assert np.isfinite(prepared).all()


@pytest.mark.parametrize(("recorded", "stored"), [(8000, 16000), (8000, 44100), (16000, 22050)])
def test_bandwidth_sees_through_upsampling(recorded, stored):
    upsampled = [resample(resample(clip, RATE, recorded), recorded, stored) for clip in CLIPS]
    as_16_bits = [np.round(clip * 32768) / 32768 for clip in upsampled]
    one_wide = np.random.default_rng(0).normal(size=stored)
    assert 0.93 < bandwidth([*as_16_bits, one_wide], stored) / (recorded / 2) <= 1


def test_a_spectrum_that_only_falls_has_its_full_bandwidth():
    spectrum = np.fft.rfft(hiss(3))
    falling = spectrum / (1 + np.fft.rfftfreq(3 * RATE, 1 / 48000) / 300) ** 2  # by 76 dB in all
    assert bandwidth([np.fft.irfft(falling)], 48000) == 24000
    assert bandwidth(CLIPS, RATE) > 7500
    assert bandwidth([np.zeros(5), np.zeros(RATE)], RATE) == 8000
