"""An ONNX export opens in every later release, and without Paddle.

The samples in tests/formats/v1_onnx are never written anew. `fastspeech2` and `vocos` were exported
from the runs in `v1_runs`, and `u2`, in int8, from `u2_bundle`. `vits` is from `piper/voice.ckpt`.
v2_onnx/whisper is the random Whisper of `write_sample`, in int8. v3_onnx/parakeet is the
random TDT of `test_transducer_onnx.py`, in int8.
"""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from paddlespeech_ckpt import InputError, load_model
from paddlespeech_ckpt.files import checksum
from tests.support import runs
from tests.support.piper import CY_SAYS_ONE_TWO, assert_same_speech
from tests.support.processes import cli
from tests.support.speech import BUNDLE, EXPORTS, ROWS, TEXTS

WITHOUT_PADDLE = """
import json, sys
sys.modules.update(paddle=None, onnx=None, paddle2onnx=None)  # Importing them now fails.
from paddlespeech_ckpt.cli import main
sys.exit(max(main(arguments) for arguments in json.loads(sys.argv[1])))
"""


WHISPER = EXPORTS.parent / "v2_onnx/whisper"
PARAKEET = EXPORTS.parent / "v3_onnx/parakeet"


def without_paddle(*commands):
    """The lines that they print."""
    line = [sys.executable, "-c", WITHOUT_PADDLE, json.dumps(commands, default=str)]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_stored_exports_transcribe_stream_and_speak_without_paddle(tmp_path):
    speech = "--text", "one two", "--speed", "0.3", "--out", tmp_path / "a.wav"
    as_cy = "--text", "One, two.", "--speaker", "cy"
    commands = [
        ["transcribe", EXPORTS / "u2", ROWS[0]["audio"], "--set", "decode.method=beam"],
        ["transcribe", EXPORTS / "u2", ROWS[1]["audio"], "--stream"],
        ["synthesize", EXPORTS / "fastspeech2", "--vocoder", EXPORTS / "vocos", *speech],
        ["synthesize", EXPORTS / "vits", *as_cy, "--out", tmp_path / "vits.wav"],
    ]
    assert without_paddle(*commands)[:2] == [f"{ROWS[0]['audio']}\t{TEXTS[0]}", TEXTS[1]]
    voice, vocoder = (load_model(EXPORTS.parent / "v1_runs" / n) for n in ("fastspeech2", "vocos"))
    expected = voice.synthesize("one two", speed=0.3, vocoder=vocoder)
    assert np.abs(expected).max() > 0.005
    np.testing.assert_allclose(soundfile.read(tmp_path / "a.wav")[0], expected, atol=1e-4)
    assert_same_speech(soundfile.read(tmp_path / "vits.wav")[0], np.load(CY_SAYS_ONE_TWO))


@pytest.mark.slow
def test_stored_exports_are_scored_as_their_models_without_paddle(tmp_path):
    rows = runs.write_jsonl(
        tmp_path / "rows.jsonl", [row | {"text": "one two"} for row in ROWS[:3]]
    )
    models = {
        "u2": (BUNDLE, "wer"),
        "fastspeech2": (EXPORTS.parent / "v1_runs/fastspeech2", "mcd"),
        "vocos": (EXPORTS.parent / "v1_runs/vocos", "mel_distance"),
        "vits": (EXPORTS / "vits/model.onnx", "mcd"),
    }
    # The export's recipe lacks these two steps, which a pretrained voice gets.
    as_stored = {"vits": ["--set", "data={trim_silence: false, loudness: null}"]}
    commands = [["evaluate", EXPORTS / name, rows, "--json"] for name in models]
    judged = [*commands[1], "--recogniser", WHISPER, "--vocoder", EXPORTS / "vocos"]
    printed = "".join(without_paddle(*commands, judged))
    *scores, of_judge = json.loads(f"[{printed.replace('}{', '},{')}]")
    for (name, (model, metric)), actual in zip(models.items(), scores, strict=True):
        live = cli("evaluate", model, rows, "--json", *as_stored.get(name, ())).expect(0)
        expected = json.loads(live.stdout)
        assert actual[metric] == pytest.approx(expected[metric], rel=1e-3)
        assert actual[metric] > 0
    assert of_judge.keys() >= {"mcd", "wer", "recordings"}


def test_a_stored_whisper_transcribes_without_paddle():
    (line,) = without_paddle(["transcribe", WHISPER, ROWS[0]["audio"], "--json"])
    heard = json.loads(line)
    expected = json.loads((WHISPER.parent / "expected.json").read_text())
    assert (heard["text"], heard["language"]) == (expected["text"], expected["language"])
    assert heard["words"][0]["confidence"] == pytest.approx(expected["confidence"], abs=0.002)


def test_a_stored_transducer_transcribes_and_is_scored_without_paddle(tmp_path):
    expected = json.loads((PARAKEET.parent / "expected.json").read_text())
    rows = runs.write_jsonl(tmp_path / "rows.jsonl", ROWS[:1])
    line, *scores = without_paddle(
        ["transcribe", PARAKEET, ROWS[0]["audio"], "--json"], ["evaluate", PARAKEET, rows, "--json"]
    )
    assert json.loads(line)["text"] == expected["text"]
    assert json.loads("".join(scores))["wer"] >= 1


def test_a_stored_export_of_vits_is_a_pretrained_voice():
    voice = load_model(EXPORTS / "vits/model.onnx", "cpu")
    assert_same_speech(voice.synthesize("One, two.", "cy"), np.load(CY_SAYS_ONE_TWO))


def manifest_of(text):
    return lambda folder: (folder / "export.json").write_text(text)


def listing(name, content):
    """Give a file this content and the checksum of it. None takes it out of the manifest."""

    def change(folder):
        manifest = json.loads((folder / "export.json").read_text())
        if content is None:
            del manifest["files"][name]
        else:
            (folder / name).write_bytes(content)
            manifest["files"][name] = checksum(folder / name)
        (folder / "export.json").write_text(json.dumps(manifest))

    return change


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: runs.flip_bit(folder / "model.onnx"), "model.onnx does not match"),
        (lambda folder: (folder / "assets/tokens.txt").unlink(), "tokens.txt is missing"),
        (lambda folder: (folder / "export.json").write_text("{"), "export.json is damaged"),
        (lambda folder: (folder / "export.json").write_text('{"format_version": 4}'), "Upgrade"),
        *((manifest_of(text), "export.json is damaged") for text in ("", "{}", "[]", "[" * 9999)),
        (manifest_of('{"format_version": 1, "files": ["abc"]}'), "export.json is damaged"),
        (manifest_of('{"format_version": 1, "files": {}}'), "export.json lacks model.onnx"),
        (listing("model.onnx", None), "export.json lacks model.onnx"),
        (listing("assets/config.yaml", None), "export.json lacks assets/config.yaml"),
        (listing("assets/tokens.txt", None), "tokens.txt.* Copy or export it again"),
        (listing("assets/../../secret", b"mine"), "secret, outside its folder"),
        (listing("model.onnx", b"no graph"), "ONNX Runtime cannot open .*model.onnx"),
        (listing("model.onnx", b""), "ONNX Runtime cannot open .*model.onnx"),
    ],
)
def test_a_damaged_or_newer_export_is_refused(damage, message, tmp_path):
    damage(folder := shutil.copytree(EXPORTS / "u2", tmp_path / "copy"))
    with pytest.raises(InputError, match=message):
        load_model(folder)


def test_what_an_export_cannot_do_is_named(tmp_path):
    export, audio = EXPORTS / "u2", ROWS[0]["audio"]
    assert "on the CPU" in cli("transcribe", export, audio, "--device", "gpu").refusal()
    assert "Use beam" in cli("transcribe", export, audio, "--set=decode.method=rescore").refusal()
    assert "is an ONNX export" in cli("export", export, "--out", tmp_path / "x").refusal()
    ranking = cli("evaluate", export, runs.SAMPLE / "dev.jsonl", "--checkpoints")
    assert "has no checkpoints" in ranking.refusal()
    assert "--format onnx" in cli("export", export, "--int8", "--out", tmp_path / "x").refusal()
