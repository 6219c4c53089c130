"""Audio as recorders, pipes and telephone systems write it. The ffmpeg program is the oracle."""

import http.server
import os
import shutil
import struct
import subprocess
import threading

import numpy as np
import pytest
import soundfile

from paddlespeech_ckpt.audio.ffmpeg import FfmpegDecoder
from paddlespeech_ckpt.audio.io import SUFFIXES, open_audio, read_audio, wav_bytes
from paddlespeech_ckpt.audio.segments import segments
from paddlespeech_ckpt.data import probe
from paddlespeech_ckpt.data.screening import samples_key, screen, segment_key
from paddlespeech_ckpt.data.utterance import Utterance
from paddlespeech_ckpt.errors import InputError
from tests.support.processes import cli
from tests.support.runs import SAMPLE

RATE = 16000
SPEECH = np.concatenate([read_audio(SAMPLE / f"audio/dev_00{n}.ogg", RATE) for n in range(5)])
SPEECH = np.resize(SPEECH, 6 * RATE)

# Each file's name, and the options that write it.
FILES = {
    **dict.fromkeys(("a.wav", "a.flac", "a.aiff", "a.caf", "a.w64", "a.wv", "a.ogg"), ""),
    **dict.fromkeys(("a.opus", "a.mp3", "a.mp2", "a.m4a", "a.aac", "a.webm", "a.mka"), ""),
    **dict.fromkeys(("a.wma", "a.ts", "a.g722", "a.spx"), ""),
    "a.ac3": "-ar 44100",
    "alac.m4a": "-c:a alac",
    "eight_channels.m4a": "-ac 8",
    "video.mp4": "-map 1:v -c:v mpeg4",
    "video.mkv": "-map 1:v -c:v mpeg4 -c:a pcm_s16le -ac 2",
    "a.gsm": "-ar 8000 -c:a libgsm",
    "a.ul": "-ar 8000 -f mulaw",
    "a.alaw": "-ar 8000 -f alaw",
    "a.sln16": "-f s16le",
    "gsm.wav": "-ar 8000 -c:a libgsm_ms",
    "mulaw.wav": "-ar 8000 -c:a pcm_mulaw",
    "adpcm.wav": "-c:a adpcm_ima_wav",
    "g722.wav": "-c:a g722",
    "mp3_inside.wav": "-c:a libmp3lame -q:a 4",
    "m4a_misnamed.wav": "-f mp4",
    "wav_misnamed.ulaw": "-f wav",
    # Written as to a pipe, so that the header cannot be completed.
    "piped.mp3": "-seekable 0 -ar 44100 -q:a 4",
    **dict.fromkeys(("piped.wav", "piped.flac", "piped.au", "piped.webm"), "-seekable 0"),
}
JOINED = ("joined.mp3", "joined.ogg", "joined.opus")
EDITED = ("zero_length.wav", "cut.wav", "cut.mp3", "a.sph")
# What the ffmpeg program must be told about a file without a header.
RAW = {
    "a.ul": "-f mulaw -ar 8000",
    "a.alaw": "-f alaw -ar 8000",
    "a.sln16": "-f s16le -ar 16000",
    "a.g722": "-f g722",
}
ALL = (*FILES, *JOINED, *EDITED)


def ffmpeg(folder, arguments):
    command = ["ffmpeg", "-nostdin", "-v", "error", *arguments.split()]
    subprocess.run(command, cwd=folder, check=True)


def with_data_length(wav, length):
    """A WAV file whose header was last written when it had `length` bytes of samples."""
    return (
        wav[:4] + struct.pack("<I", 36 + length) + wav[8:40] + struct.pack("<I", length) + wav[44:]
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Every file, and beside it what the ffmpeg program decodes from it."""
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the ffmpeg program")
    folder, wav = tmp_path_factory.mktemp("formats"), wav_bytes(SPEECH, RATE)
    (folder / "source.wav").write_bytes(wav)
    outputs = " ".join(f"-map 0:a {options} {name}" for name, options in FILES.items())
    ffmpeg(folder, f"-i source.wav -f lavfi -i color=s=16x16:r=5:d=6 {outputs}")
    for name in JOINED:
        (folder / name).write_bytes(2 * (folder / name.replace("joined", "a")).read_bytes())
    (folder / "zero_length.wav").write_bytes(with_data_length(wav, 0))
    for suffix in ("wav", "mp3", "flac"):
        whole = (folder / f"a.{suffix}").read_bytes()
        (folder / f"cut.{suffix}").write_bytes(whole[: len(whole) * 3 // 4])
    soundfile.write(folder / "a.sph", SPEECH, RATE, "ULAW", format="NIST")
    inputs = " ".join(f"{RAW.get(name, '')} -i {name}" for name in ALL)
    outputs = " ".join(
        f"-map {n}:a -ac 1 -ar {RATE} -f f32le {name}.f32" for n, name in enumerate(ALL)
    )
    ffmpeg(folder, f"{inputs} {outputs}")
    return folder


def similarity(a, b):
    return np.corrcoef(a, b)[0, 1]


def screened(tmp_path, path, **fields):
    return screen("s", [Utterance("u", str(path), "a", **fields)], tmp_path / "cache", 1)


@pytest.mark.parametrize("name", ALL)
def test_the_length_and_the_samples_are_ffmpegs(folder, name, tmp_path):
    expected = np.fromfile(folder / f"{name}.f32", np.float32)
    (utterance,) = screened(tmp_path, folder / name).utterances
    assert utterance.seconds == pytest.approx(len(expected) / RATE, abs=0.05)
    samples = probe.read_screened(utterance, RATE)
    # Versions of FFmpeg differ in how much of a codec's delay they remove.
    delay = np.argmax(np.correlate(expected[7000:25000], samples[8000:24000])) - 1000
    assert abs(delay) <= 0.05 * RATE
    assert similarity(samples[8000:24000], expected[8000 + delay : 24000 + delay]) > 0.95
    streamed = sum(len(part.samples) for part in segments(folder / name, RATE, 2))
    assert streamed == pytest.approx(len(samples), abs=10)
    assert (folder / name).suffix in SUFFIXES


@pytest.mark.parametrize("name", ALL)
def test_a_segment_is_that_part_of_the_whole(folder, name):
    with open_audio(folder / name) as file:
        rate = file.rate
    whole = read_audio(folder / name, rate)
    last = len(whole) // rate - 1
    # These containers round their timestamps to a millisecond.
    slack = rate // 1000 + 1 if name.endswith((".webm", ".mka", ".mkv", ".wma")) else 0
    if name == "joined.mp3":  # The second file's header takes the time of a frame.
        slack = round(0.05 * rate)
    for start in (0, 0.5, 2.2, last):
        part, first = read_audio(folder / name, rate, start, 0.8), round(start * rate)
        assert len(part) == round(0.8 * rate)
        nearby = whole[max(0, first - slack) : first + slack + len(part)]
        at = np.argmax(np.correlate(nearby, part))
        assert similarity(part, nearby[at : at + len(part)]) > 0.99
    to_the_end = read_audio(folder / name, rate, last, 100)
    assert len(to_the_end) == pytest.approx(len(whole) - last * rate, abs=slack)
    assert not len(read_audio(folder / name, rate, 100, 1))


@pytest.mark.parametrize(
    "name", ["piped.mp3", "piped.flac", "piped.webm", "a.m4a", "a.g722", "gsm.wav", "video.mp4"]
)
def test_a_late_segment_is_read_without_decoding_what_comes_before(folder, name, monkeypatch):
    decode, seconds = FfmpegDecoder._decode, []

    def counted(*arguments, **options):
        for frame in decode(*arguments, **options):
            seconds.append(frame.samples / frame.sample_rate)
            yield frame

    monkeypatch.setattr(FfmpegDecoder, "_decode", counted)
    read_audio(folder / name, RATE, 5.5, 0.3)
    assert 0.3 < sum(seconds) < 2.5


@pytest.mark.parametrize("length", [0, 2 * RATE, 0x7FFFFFFF])
def test_a_wav_is_read_to_its_end_whatever_its_header_says(tmp_path, length):
    (path := tmp_path / "a.wav").write_bytes(with_data_length(wav_bytes(SPEECH, RATE), length))
    np.testing.assert_allclose(read_audio(path, RATE), SPEECH, atol=1e-4)


@pytest.mark.parametrize("trailer", [b"LIST\4\0\0\0INFO", b"TAG" + bytes(125), b"\0"])
def test_what_follows_a_wavs_samples_is_not_heard(tmp_path, trailer):
    (path := tmp_path / "a.wav").write_bytes(wav_bytes(SPEECH, RATE) + trailer)
    assert len(read_audio(path, RATE)) == len(SPEECH)


def test_joined_flac_files_are_read_whole(tmp_path):
    """Older versions of ffmpeg lose the frame at the joint, so the source is the oracle here."""
    soundfile.write(path := tmp_path / "a.flac", SPEECH, RATE)
    path.write_bytes(2 * path.read_bytes())
    np.testing.assert_allclose(read_audio(path, RATE), np.tile(SPEECH, 2), atol=1e-4)
    np.testing.assert_allclose(read_audio(path, RATE, 8, 1), SPEECH[32000:48000], atol=1e-4)


def test_a_codec_in_which_nothing_can_seek(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", SPEECH, 8000, "NMS_ADPCM_32")
    whole = read_audio(path, 8000)
    assert similarity(whole[: len(SPEECH)], SPEECH) > 0.95
    np.testing.assert_array_equal(read_audio(path, 8000, 2, 1), whole[16000:24000])


def test_the_rate_and_the_channels_may_change_within_a_file(folder, tmp_path):
    ffmpeg(tmp_path, f"-i {folder}/a.wav -ar 24000 -ac 2 second.aac")
    parts = folder / "a.aac", tmp_path / "second.aac"
    (path := tmp_path / "both.aac").write_bytes(b"".join(part.read_bytes() for part in parts))
    expected = sum(len(read_audio(part, RATE)) for part in parts)
    assert len(read_audio(path, RATE)) == pytest.approx(expected, abs=0.05 * RATE)


def test_a_pipe_is_read(folder, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    content = (folder / "a.m4a").read_bytes()
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    np.testing.assert_array_equal(read_audio(pipe, RATE), read_audio(folder / "a.m4a", RATE))


@pytest.mark.parametrize("name", [b"caf\xe9.m4a", b"concat:10:30 %d.m4a"])
def test_a_name_is_only_a_name(folder, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    shutil.copy(folder / "a.m4a", path := os.fsdecode(name))
    assert len(read_audio(path, RATE)) == len(read_audio(folder / "a.m4a", RATE))


def test_damage_is_never_silent(folder, caplog):
    with pytest.raises(InputError, match=r"cut\.flac: cannot be read as audio"):
        read_audio(folder / "cut.flac", RATE)
    broken = bytearray((folder / "a.m4a").read_bytes())
    broken[9000:12000] = b"\xff" * 3000
    (folder / "broken.m4a").write_bytes(broken)
    assert len(read_audio(folder / "broken.m4a", RATE)) > 5 * RATE
    assert caplog.text.count("broken.m4a: some of its packets cannot be decoded") == 1


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.m4a", "a.raw", "a.flac", "a.srt"])
@pytest.mark.parametrize("content", [b"", b"1\n00:00:01,000 --> 00:00:02,000\nnot audio\n"])
def test_what_is_not_audio_is_refused(tmp_path, name, content, capfd):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="cannot be read as audio"):
        read_audio(tmp_path / name, RATE)
    assert not capfd.readouterr().err


def test_a_playlist_opens_neither_files_nor_connections(folder):
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\n{}\n#EXT-X-ENDLIST\n"
        playlists = {
            "remote.m3u8": hls.format(f"http://127.0.0.1:{server.server_port}/a.ts"),
            "local.m3u8": hls.format("a.ts"),
            "list.wav": "ffconcat version 1.0\nfile a.wav\n",
        }
        try:
            for name, text in playlists.items():
                (folder / name).write_text(text)
                with pytest.raises(InputError, match="not a playlist"):
                    read_audio(folder / name, RATE)
        finally:
            server.shutdown()
    assert not requests


@pytest.mark.parametrize("length", [None, 0], ids=["libsndfile", "ffmpeg"])
def test_each_side_of_a_call_is_heard_alone(tmp_path, length):
    sides = np.column_stack([SPEECH, SPEECH[::-1]])
    wav = wav_bytes(sides, RATE)
    (path := tmp_path / "call.wav").write_bytes(wav if length is None else with_data_length(wav, 0))
    keys = set()
    for channel, expected in ((0, sides[:, 0]), (1, sides[:, 1]), (None, sides.mean(1))):
        for start, part in ((None, slice(None)), (2, slice(2 * RATE, 3 * RATE))):
            (u,) = screened(tmp_path, path, start=start, duration=1, channel=channel).utterances
            np.testing.assert_allclose(probe.read_screened(u, RATE), expected[part], atol=1e-4)
            keys.add(samples_key(u, u.digest))
        (heard,) = (part.samples for part in segments(path, RATE, 30, channel))
        np.testing.assert_allclose(heard, expected, atol=1e-4)
    assert len(keys) == 6
    assert screened(tmp_path, path, channel=2).dropped[0].reason.startswith("no such channel")


def test_transcribe_names_a_missing_channel_before_it_loads_the_model(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(wav_bytes(SPEECH, RATE))
    assert "there is no channel 1" in cli("transcribe", "model", path, "--channel", "1").refusal()


def test_without_a_channel_the_identity_of_data_is_as_stored_runs_have_it():
    assert segment_key(Utterance("u", "a.wav", "a", duration=2.0)) is None
    assert segment_key(Utterance("u", "a.wav", "a", start=1.0, duration=2.0)) == (1.0, 2.0)


def test_a_file_of_unknown_length_can_be_too_long(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(probe, "MAX_AUDIO_SECONDS", 5)
    assert screened(tmp_path, folder / "piped.mp3").dropped[0].reason.startswith("too long")
    assert screened(tmp_path, folder / "piped.mp3", start=2.0).utterances


@pytest.mark.parametrize("name", ["a.m4a", "gsm.wav", "zero_length.wav"])
def test_screening_keeps_what_libsndfile_cannot_seek_in(folder, tmp_path, name):
    assert screened(tmp_path, folder / name).utterances
