import json
import shutil
import signal

import pytest
import soundfile

from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.models.table import MODELS
from tests.support import runs
from tests.support.faults import kill_at_step
from tests.support.processes import cli, command, on_ranks


@pytest.mark.parametrize(
    ("name", "step"),
    [
        *((name, 6) for name in ("conformer", "u2", "wav2vec2", "whisper", "tts", "vits")),
        *((name, 6) for name in ("transducer", "parakeet")),
        *(("vocoder", step) for step in (3, 7)),
    ],
)
def test_a_killed_run_resumes_bit_for_bit(trained, out, name, step):
    recipe, unbroken = trained(name)
    runs.train(recipe, out, faults=kill_at_step(step)).expect(-signal.SIGKILL)
    assert "Resuming" in runs.train(recipe, out).expect(0).stderr
    runs.assert_same_run(out, unbroken)


@pytest.mark.parametrize("name", runs.TINY_BY_TASK)
@pytest.mark.slow
def test_two_ranks_log_the_losses_of_one(trained, out, name):
    recipe, alone = trained(name)
    for ended in on_ranks(2, command, *runs.train_arguments(recipe, out)):
        ended.expect(0)
    two, one = ([row["train/loss"] for row in runs.history(run)] for run in (out, alone))
    assert two == pytest.approx(one, rel=1e-4)


def test_tune_scores_a_transducer_as_evaluate_does(trained, tmp_path):
    dev = runs.write_jsonl(tmp_path / "dev.jsonl", runs.sample_rows("dev", 1))
    decode = "--set=decode={method: beam, beam_size: 2, lm: null, word_bonus: 4}"
    arguments = (trained("transducer")[1], dev, "--json", decode)
    tuned = json.loads(cli("tune", *arguments).expect(0).stdout)
    scores = json.loads(cli("evaluate", *arguments).expect(0).stdout)
    assert scores["cer"] == tuned["before"]["cer"] > tuned["best"]["cer"]


@pytest.mark.parametrize("name", ["whisper", "wav2vec2"])
def test_a_pretrained_model_passes_the_check_of_its_export(trained, tmp_path, name):
    run = trained(name)[1]
    ended = cli("export", run, "--format", "inference", "--out", tmp_path / "x").expect(0)
    assert ended.stderr.count("agrees with the live model") == 3
    written = {str(path) for path in (tmp_path / "x").rglob("*")}
    assert {*ended.stdout.splitlines()} == written
    assert (tmp_path / "x/model.pdiparams").exists()


@pytest.mark.parametrize(
    ("name", "score"), [("conformer", "wer"), ("tts", "mcd"), ("vocoder", "mel_distance")]
)
def test_evaluate_gives_the_runs_own_test_score(trained, name, score):
    recipe, run = trained(name)
    scores = json.loads(
        cli("evaluate", run, recipe.parent / "test.jsonl", "--json").expect(0).stdout
    )
    assert scores[score] == pytest.approx(
        json.loads((run / "results.json").read_text())["test"][score]
    )
    assert "by_utterance" not in scores


def write_corpus(name, folder):
    """Twelve recordings in a corpus's published layout."""
    listings = {}
    for n, row in enumerate(runs.sample_rows("train", 12)):
        part = {10: "dev", 11: "test"}.get(n, "train")
        clean = {"train": "train-clean-100"}.get(part, f"{part}-clean")
        audio, listing, line = {
            "ljspeech": (
                f"wavs/LJ001-{n:04}.wav",
                "metadata.csv",
                f"LJ001-{n:04}|No. {n}|Number {n}.",
            ),
            "csmsc": (
                f"Wave/{n:06}.wav",
                "ProsodyLabeling/000001-010000.txt",
                f"{n:06}\t你好#1世界#4。\r\n\tni2 hao3 shi4 jie4",
            ),
            "librispeech": (
                f"{clean}/19/198/19-198-{n:04}.flac",
                f"{clean}/19/198/19-198.trans.txt",
                f"19-198-{n:04} {row['text'].upper()}",
            ),
            "aishell": (
                f"wav/{part}/S0002/BAC009S0002W{n:04}.wav",
                "transcript/aishell_transcript_v0.8.txt",
                f"BAC009S0002W{n:04} 你好 世界",
            ),
            "festvox_ru": (
                f"wav/ru_{n:04}.wav",
                "etc/txt.done.data",
                f'( ru_{n:04} "Вол+ос, да." )',
            ),
            "an4": (
                f"wav/s{n}/u{n}.wav",
                f"etc/an4_{'test' if n == 11 else 'train'}.transcription",
                f"<s> GO </s> (u{n})",
            ),
        }[name]
        (folder / audio).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / audio, read_audio(row["audio"], 22050)[:22050], 22050)
        listings.setdefault(listing, []).append(line)
        if name == "an4":
            listings.setdefault(listing.replace("transcription", "fileids"), []).append(
                f"s{n}/u{n}"
            )
    for listing, lines in listings.items():
        (folder / listing).parent.mkdir(exist_ok=True)
        (folder / listing).write_text("\n".join(lines) + "\n", encoding="utf-8")


TRANSDUCER = ("model={width: 16, layers: 1, feed_forward: 8, planes: 4, predictor_width: 8}",)
CONFORMER = (
    "model.width=8",
    "model.layers=1",
    "model.decoder_layers=1",
    "model.feed_forward=8",
    "decode.beam_size=2",
    "data.speeds=[1]",
)
FASTSPEECH = (
    "model.width=8",
    "model.feed_forward=8",
    "model.predictor_width=4",
    "model.encoder_layers=1",
    "model.decoder_layers=1",
)
VITS = (
    "model={width: 8, latent_width: 4, feed_forward: 8, encoder_layers: 1, duration_couplings: 2}",
    "model={flow_couplings: 1, flow_layers: 1, posterior_layers: 1, decoder: {channels: 16}}",
    "model.discriminator={scale_channels: [], periods: [2], period_channels: [2]}",
)
VOCOS = (
    "model.width=8",
    "model.feed_forward=8",
    "model.layers=1",
    "model.discriminator={periods: [2], period_channels: [2], resolutions: [64]}",
)


@pytest.mark.parametrize(
    ("recipe", "smaller", "token"),
    [
        ("ljspeech/tts", FASTSPEECH, "AH1"),
        ("ljspeech/vocoder", VOCOS, None),
        ("ljspeech/vits", VITS, "ʌ"),
        ("csmsc/tts", FASTSPEECH, "ie4"),
        ("librispeech/conformer", CONFORMER, "s"),
        ("librispeech/transducer", TRANSDUCER, "<blank>"),
        ("aishell/conformer", CONFORMER, "界"),
        ("festvox_ru/tts", FASTSPEECH, "ʌ"),
        ("an4/conformer", CONFORMER, "▁go"),
    ],
)
def test_a_corpus_recipe_trains_on_its_published_layout(tmp_path, out, recipe, smaller, token):
    write_corpus(recipe.partition("/")[0], tmp_path / "corpus/unpacked")
    overrides = (*smaller, "train.stop=2 steps", "train.microbatches=1", "data.batch_seconds=3")
    cli(*runs.train_arguments(recipe, out, *overrides), "--corpus", tmp_path / "corpus").expect(0)
    assert (out / "dropped.jsonl").read_text() == ""
    assert token is None or token in (out / "model/tokens.txt").read_text(encoding="utf-8").split()


def test_the_recipe_for_whisper_large_trains_a_small_whisper(tmp_path, out):
    write_corpus("aishell", tmp_path / "corpus/unpacked")
    MODELS["whisper"].write_sample_to(tmp_path / "whisper")
    overrides = (f"model.pretrained={tmp_path / 'whisper'}", "train.stop=2 steps")
    arguments = runs.train_arguments("aishell/whisper", out, *overrides)
    cli(*arguments, "--corpus", tmp_path / "corpus").expect(0)
    assert "dev/cer" in runs.history(out)[-1]


def test_a_bundle_works_after_it_is_moved_and_its_run_deleted(trained, tmp_path):
    run = shutil.copytree(trained("conformer")[1], tmp_path / "run")
    audio = runs.SAMPLE / "audio/test_000.ogg"
    expected = cli("transcribe", run, audio).expect(0).stdout
    cli("export", run, "--out", tmp_path / "bundle").expect(0)
    shutil.rmtree(run)
    moved = (tmp_path / "bundle").rename(tmp_path / "moved")
    assert {"lm.arpa", "words.txt", "subwords.model"} <= {path.name for path in moved.iterdir()}
    assert cli("transcribe", moved, audio).expect(0).stdout == expected
    (moved / "tokens.txt").write_bytes((moved / "tokens.txt").read_bytes().replace(b"e", b"a"))
    assert "tokens.txt does not match its checksum" in cli("transcribe", moved, audio).refusal()
