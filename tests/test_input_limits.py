"""Small files that claim to be huge, and models of the wrong shape, are refused quickly."""

import gzip
import io
import json
import shutil
import struct
import tarfile
import zipfile

import numpy as np
import pytest

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.audio.io import read_audio, wav_bytes
from paddlespeech_ckpt.audio.live import read_live
from paddlespeech_ckpt.errors import InputError
from paddlespeech_ckpt.inference.bundle import read_bundle, task_of
from paddlespeech_ckpt.inference.pretrained_models import untuned_task
from paddlespeech_ckpt.models.table import MODELS
from tests.support import runs, u2_releases
from tests.support.limits import run_capped
from tests.support.processes import ROOT

FORMATS = ROOT / "tests/formats"
RECOGNISER = FORMATS / "v1_runs/conformer"
NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, 100_000)
MEBIBYTE = bytes(1 << 20)


def assert_refused(result, message):
    assert result.returncode == 2, result.stderr
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def header_of(name, size, kind=tarfile.REGTYPE):
    header = tarfile.TarInfo(name)
    header.type = kind
    header.size = size
    return header.tobuf()


def write_bomb(path):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.pdz", MEBIBYTE * 150)
            archive.writestr("b.pdz", MEBIBYTE * 150)
        return
    header = header_of("a.pdz", 2000 << 20 if path.stem == "member" else 0)
    path.write_bytes(gzip.compress(header) + gzip.compress(MEBIBYTE) * 2001)


@pytest.mark.parametrize("name", ["member.tgz", "padding.tgz", "members.zip"])
def test_an_archive_that_unpacks_to_far_more_is_refused(name, tmp_path, monkeypatch):
    monkeypatch.setenv("PADDLESPEECH_CKPT_CACHE", str(tmp_path / "cache"))
    write_bomb(tmp_path / name)
    result = run_capped("transcribe", tmp_path / name, runs.SAMPLE / "audio/dev_000.ogg")
    assert_refused(result, f"{name} unpacks to more than 256 MiB")
    assert not list((tmp_path / "cache").rglob("*.pdz"))


@pytest.mark.parametrize("name", ["a.wav", "a.txt", "a.json"])
def test_a_huge_member_of_a_shard_is_not_read(name, tmp_path):
    with (tmp_path / "s.tar").open("wb") as file:
        file.write(header_of("b.wav", 0) + header_of(name, 4 << 30))
        file.truncate(file.tell() + (4 << 30) + 1024)  # This takes no space on the disk.
    assert_refused(run_capped("data", "pack", tmp_path, "--out", tmp_path), "too large: 1")


@pytest.mark.parametrize("kind", [tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME])
def test_a_huge_header_of_a_shard_or_an_archive_is_not_read(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("PADDLESPEECH_CKPT_CACHE", str(tmp_path / "cache"))
    with (tmp_path / "s.tar").open("wb") as file:
        file.write(header_of("name", 4 << 30, kind))
        file.truncate(file.tell() + (4 << 30) + 1024)
    packed = run_capped("data", "pack", tmp_path / "s.tar", "--out", tmp_path)
    assert_refused(packed, "damaged shard: 1")
    assert "a header is over 256 KiB" in (tmp_path / "dropped.jsonl").read_text()
    opened = run_capped("transcribe", tmp_path / "s.tar", runs.SAMPLE / "audio/dev_000.ogg")
    assert_refused(opened, "a header is over 256 KiB")


def wav_that_claims(rate, channels):
    content = bytearray(wav_bytes(NOISE, 16000))
    struct.pack_into("<HIIH", content, 22, channels, rate, 2 * rate * channels, 2 * channels)
    return bytes(content)


def test_a_wav_of_one_hertz_is_refused(tmp_path):
    (tmp_path / "a.wav").write_bytes(wav_that_claims(1, 1))
    result = run_capped("transcribe", RECOGNISER, tmp_path / "a.wav", memory_mb=2000)
    assert result.returncode > 0
    assert "a.wav: the sample rate is 1 Hz" in result.stderr


@pytest.mark.parametrize(
    ("rate", "channels", "message"),
    [(999, 1, "999 Hz"), (10**9, 1, "1,000,000,000 Hz"), (8000, 1000, "1,000 channels")],
)
def test_absurd_audio_is_refused_in_a_file_and_in_a_stream(rate, channels, message, tmp_path):
    content = wav_that_claims(rate, channels)
    (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_audio(tmp_path / "a.wav", 16000)
    with pytest.raises(InputError, match=message):
        read_live(io.BytesIO(content), 16000)


@pytest.mark.parametrize(("rate", "channels"), [(1000, 128), (384_000, 1)])
def test_audio_at_the_limits_is_read(rate, channels, tmp_path):
    (tmp_path / "a.wav").write_bytes(wav_that_claims(rate, channels))
    assert len(read_audio(tmp_path / "a.wav", rate)) == len(NOISE) // channels


def test_an_array_of_one_hertz_is_refused():
    with pytest.raises(InputError, match=r"the sample rate is 1\. "):
        load_model(RECOGNISER).transcribe(NOISE[:9].astype("float32"), sample_rate=1)


def write_model(kind, folder):
    """Return what a command's MODEL would be."""
    if kind == "piper":
        return shutil.copytree(FORMATS / "piper", folder) / "voice.ckpt"
    if kind == "paddlespeech":
        shutil.unpack_archive(FORMATS / "paddlespeech_tts/voice.zip", folder)
    else:
        MODELS[kind].write_sample_to(folder)
    return folder


@pytest.mark.parametrize("kind", ["whisper", "wav2vec2", "piper", "paddlespeech"])
def test_a_list_in_place_of_any_settings_file_is_refused(kind, tmp_path):
    model = write_model(kind, tmp_path / "model")
    paths = [*tmp_path.rglob("*.json"), *tmp_path.rglob("*.yaml")]
    assert paths
    for path in paths:
        original = path.read_bytes()
        for content in ("[]", '[["a", 1]]', "[" * 99_999):
            path.write_text(content)
            with pytest.raises(InputError, match=path.name if kind != "paddlespeech" else "YAML"):
                untuned_task(str(model))
        path.write_bytes(original)


@pytest.mark.parametrize(
    ("kind", "name", "keys"),
    [
        ("whisper", "config.json", {"model_type": ["whisper"]}),
        ("whisper", "tokenizer.json", {"pre_tokenizer": [1]}),
        ("whisper", "tokenizer.json", {"model": {"vocab": {"a": [1]}}}),
        ("whisper", "generation_config.json", {"suppress_tokens": 5}),
        ("whisper", "generation_config.json", {"alignment_heads": [1]}),
        ("wav2vec2", "processor_config.json", {"feature_extractor": [1]}),
        ("wav2vec2", "tokenizer_config.json", {"pad_token": ["<pad>"]}),
    ],
)
def test_a_value_of_the_wrong_shape_is_refused(kind, name, keys, tmp_path):
    path = write_model(kind, tmp_path / "model") / name
    original = json.loads(path.read_bytes()) if path.exists() else {}
    path.write_text(json.dumps(original | keys))
    with pytest.raises(InputError, match="not supported" if "model_type" in keys else name):
        untuned_task(str(path.parent))


@pytest.mark.parametrize(
    "keys",
    [{"preprocess_config": [1]}, {"preprocess_config": {"process": 5}}, {"vocab_filepath": 5}],
)
def test_a_value_of_the_wrong_shape_in_a_u2_yaml_is_refused(keys, tmp_path):
    checkpoints = u2_releases.write_example(tmp_path, u2_releases.config() | keys)
    (checkpoints / "avg_1.pdparams").write_bytes(b"")
    with pytest.raises(InputError, match=r"no file name|not a list of steps"):
        untuned_task(str(tmp_path))


@pytest.mark.parametrize("is_endless", [False, True])
def test_yaml_whose_aliases_grow_without_bound_is_refused(is_endless, tmp_path):
    lines = [f"k{n + 1}: &k{n + 1} {{a: *k{n}, b: *k{n}}}" for n in range(60)]
    first = "k0: &k0 {a: *k0}" if is_endless else "k0: &k0 {a: 1}"
    (tmp_path / "model.yaml").write_text("\n".join([first, *lines]))
    (tmp_path / "a.pdz").write_bytes(b"")
    result = run_capped("transcribe", tmp_path, runs.SAMPLE / "audio/dev_000.ogg")
    assert_refused(result, "model.yaml has more than 1,000,000 values")


def test_a_command_refuses_a_list_as_config(tmp_path):
    model = write_model("whisper", tmp_path / "model")
    (model / "config.json").write_text(json.dumps([["model_type", "whisper"]]))
    result = run_capped("transcribe", model, runs.SAMPLE / "audio/dev_000.ogg")
    assert_refused(result, "config.json holds no keys")


@pytest.mark.parametrize("name", ["tokens.txt", "statistics.json", "speakers.txt"])
def test_a_bundle_without_an_asset_names_it(name):
    path = FORMATS / "v1_runs/fastspeech2"
    bundle = read_bundle(path)
    del bundle.files[name]
    with pytest.raises(InputError, match=f"fastspeech2 lacks {name}"):
        task_of(bundle, path)
