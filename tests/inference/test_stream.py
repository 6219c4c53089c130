"""Streams: partial and final results, endpoints, and constant memory."""

import io
import itertools
import json
import os
import signal
import struct
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlespeech_ckpt import InputError, load_model
from paddlespeech_ckpt.audio.io import wav_bytes
from paddlespeech_ckpt.audio.live import read_live
from paddlespeech_ckpt.inference.loading import open_for_inference
from tests.support.processes import ROOT, Process, cli, command, wait_until
from tests.support.speech import BUNDLE, CLIPS, EXPORTS, RATE, TEXTS, hiss, pcm, tune, with_pauses

TALK = with_pauses(CLIPS[:3])


@pytest.fixture(scope="module")
def model():
    return load_model(EXPORTS / "u2")  # It is several times as fast as the bundle.


def finals_of(stream, pieces):
    return [final for piece in pieces for final in stream.feed(piece)] + stream.flush()


def test_a_stream_equals_the_whole_utterance_with_masked_attention():
    overrides = ["decode={chunk_size: 4, left_chunks: 2, silence_guard: false}"]
    live = open_for_inference(BUNDLE, overrides=overrides)[1]
    for clip in CLIPS[:2]:
        assert finals_of(live.stream(), [clip]) == live.transcribe_all([clip])


def test_utterances_end_at_their_pauses_while_the_text_grows(model):
    stream, finals, texts = model.stream(), [], []
    for piece in np.array_split(TALK, len(TALK) // 1600):
        finals += stream.feed(piece)
        texts.append(stream.text)
    assert [final.text for final in finals] == TEXTS[:3]
    assert stream.finish() == " ".join(TEXTS[:3])
    assert len(set(texts)) > 6
    assert all(texts[-1].startswith(text) for text in texts)
    starts = np.cumsum([0, *(len(clip) / RATE + 2 for clip in CLIPS[:3])])
    for final, start, end in zip(finals, starts, starts[1:] - 1.5, strict=False):
        assert all(start <= word.start < word.end <= end for word in final.words)
    assert len(finals_of(model.stream(endpoint_seconds=5), [TALK[: 7 * RATE]])) == 1


@settings(max_examples=8)
@given(st.lists(st.integers(0, 2 * len(TALK)), max_size=9))
def test_how_the_audio_is_cut_into_pieces_changes_nothing(model, cuts):
    data, edges = pcm(TALK), [0, *sorted(cuts), None]
    pieces = [data[start:end] for start, end in itertools.pairwise(edges)]
    assert finals_of(model.stream(), pieces) == finals_of(model.stream(), [data])


def test_another_sample_rate_is_converted(model):
    pieces = np.array_split(soxr.resample(TALK, RATE, 48000), 50)
    assert [final.text for final in finals_of(model.stream(48000), pieces)] == TEXTS[:3]


def test_memory_is_constant_in_speech_without_a_pause_and_in_noise(model):
    stream, peaks, finals = model.stream(), [], 0
    talk, noise = np.concatenate(CLIPS), hiss(10)
    tracemalloc.start()
    for samples in [talk] * 12 + [noise] * 4:
        tracemalloc.reset_peak()
        finals += sum(len(stream.feed(piece)) for piece in np.array_split(samples, 20))
        peaks.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert max(peaks[6:]) < 1.2 * max(peaks[:6])
    assert finals > 12 * len(talk) / RATE / 9  # decode.segment_seconds is 8.
    assert len(stream.finish().split()) == pytest.approx(12 * len(" ".join(TEXTS).split()), rel=0.1)


def test_noise_and_scraps_give_no_text(model):
    for samples in (hiss(5, 0.05), tune(4), np.zeros(RATE), hiss(0.01, 0.1), np.zeros(0)):
        assert finals_of(model.stream(), [samples]) == []


def test_a_model_for_whole_utterances_says_that_it_cannot_stream():
    with pytest.raises(InputError, match="cannot stream"):
        load_model(ROOT / "tests/formats/v1_runs/conformer").stream()


@pytest.mark.parametrize("length", [None, 0, 0xFFFFFFFF])
def test_a_wav_header_gives_the_rate_and_may_not_know_the_length(length):
    samples = np.arange(-20_000, 20_000, dtype=np.int16).reshape(-1, 2)
    soundfile.write(file := io.BytesIO(), samples, 8000, format="WAV")
    data = file.getvalue()
    data = data + b"LIST" if length is None else data[:40] + struct.pack("<I", length) + data[44:]
    rate, blocks = read_live(io.BytesIO(data), RATE)
    assert rate == 8000
    np.testing.assert_array_equal(np.concatenate(list(blocks)) * 32768, samples)


@pytest.mark.parametrize(("kind", "codec"), [("FLAC", "PCM_16"), ("WAV", "FLOAT")])
def test_another_format_is_not_taken_for_samples(kind, codec):
    soundfile.write(file := io.BytesIO(), CLIPS[0], RATE, codec, format=kind)
    with pytest.raises(InputError, match="ffmpeg"):
        read_live(io.BytesIO(file.getvalue()), RATE)


def from_pipe(pipe, *arguments):
    import sys

    sys.stdin = open(pipe)  # noqa: SIM115
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return command(*arguments)


def test_the_command_prints_results_before_its_input_ends_and_at_ctrl_c(tmp_path):
    os.mkfifo(pipe := tmp_path / "microphone")
    process = Process(from_pipe, pipe, "transcribe", BUNDLE, "--stream", "-", "--json")
    with pipe.open("wb", buffering=0) as microphone:
        microphone.write(pcm(with_pauses(CLIPS[:1])))
        wait_until(lambda: '"final": true' in process.read("stdout"))
        microphone.write(pcm(np.pad(CLIPS[1], (0, RATE * 7 // 10))))
        wait_until(lambda: f'"{TEXTS[1]}"' in process.read("stdout"))
        os.kill(process.pid, signal.SIGINT)
        rows = [json.loads(line) for line in process.wait().expect(130).stdout.splitlines()]
    assert [row["text"] for row in rows if row["final"]] == TEXTS[:2]
    assert not rows[0]["final"]


def test_a_file_streams_as_text_and_as_subtitles(tmp_path):
    (path := tmp_path / "talk.wav").write_bytes(wav_bytes(TALK, RATE))
    arguments = "transcribe", EXPORTS / "u2", "--stream", path
    assert cli(*arguments).expect(0).stdout.splitlines() == TEXTS[:3]
    cues = cli(*arguments, "--format", "srt").expect(0).stdout.split("\n\n")[:-1]
    assert [cue.splitlines()[0] for cue in cues] == ["1", "2", "3"]
