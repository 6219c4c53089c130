"""`transcribe`, `evaluate`, `export` and `ckpt`."""

import json
import tracemalloc

import numpy as np
import paddle
import pytest
import soundfile

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.decoding import ngram
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.usable import for_inference
from tests.support import runs
from tests.support.faults import kill_at_step
from tests.support.processes import cli

AUDIO = [runs.SAMPLE / f"audio/test_00{n}.ogg" for n in range(3)]


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """A recogniser that has learned the sample corpus well enough to be judged by its words."""
    out = tmp_path_factory.mktemp("learned") / "run"
    small = (
        "model={subsampling: 4, channels: 48, hidden: 32, layers: 1, dropout: 0}",
        "data.spec_augment=null",
    )
    quick = (
        "data.speeds=[1]",
        "data.batch_seconds=10",
        "optimizer.lr=1e-2",
        "schedule.warmup=20 steps",
        "train.stop=5 epochs",
    )
    runs.train(
        "sample/asr", out, *small, *quick, "decode={words: train, segment_seconds: 4}"
    ).expect(0)
    return out


def test_tuned_weights_score_in_evaluate_as_tune_says(learned, tmp_path):
    lm = tmp_path / "lm.arpa"
    lm.write_text(ngram.estimate((row["text"].split() for row in runs.sample_rows("train", 40)), 1))
    dev = runs.write_jsonl(tmp_path / "dev.jsonl", runs.sample_rows("dev", 4))
    keys = (f"lm={lm}", "words=null", "beam_size=2", "word_bonus=-30")
    flags = [f"--set=decode.{key}" for key in keys]

    tuned = json.loads(cli("tune", learned, dev, *flags, "--json").expect(0).stdout)
    flags = [f"--set={text}" for text in tuned["set"]]
    scores = json.loads(cli("evaluate", learned, dev, *flags, "--json").expect(0).stdout)
    assert scores["wer"] == tuned["best"]["wer"] < tuned["before"]["wer"]


def test_tune_refuses_the_test_set_and_greedy_decoding(learned):
    assert "is this model's test set" in cli("tune", learned, runs.SAMPLE / "test.jsonl").refusal()
    assert "decodes greedily" in cli("tune", learned, "--set=decode.words=null").refusal()


def test_a_model_learns_and_transcribes_and_is_scored(learned, tmp_path):
    results = json.loads((learned / "results.json").read_text())
    assert results["test"]["wer"] < 0.15
    greedy = cli(
        "evaluate", learned, runs.SAMPLE / "test.jsonl", "--set", "decode.method=greedy", "--errors"
    ).expect(0)
    assert (
        float(greedy.stdout.partition("WER ")[2].partition("%")[0]) > 100 * results["test"]["wer"]
    )
    assert all(
        part in greedy.stdout for part in ("substitutions", "95% interval", "ljspeech", "\nref: ")
    )

    model = load_model(learned, "cpu", "float64")
    soundfile.write(
        stereo := tmp_path / "a b.flac", np.tile(read_audio(AUDIO[0], 44100)[:, None], 2), 44100
    )
    lines = cli("transcribe", learned, *AUDIO, stereo).expect(0).stdout.splitlines()
    assert lines == [
        f"{path}\t{model.transcribe(like)}"
        for path, like in zip([*AUDIO, stereo], [*AUDIO, AUDIO[0]], strict=True)
    ]


def test_a_long_recording_gets_word_times_in_bounded_memory(learned, tmp_path):
    clips = [np.pad(read_audio(path, 16000), (0, 48000))[:48000] for path in AUDIO]
    soundfile.write(long := tmp_path / "long.wav", np.concatenate(clips * 20), 16000)
    greedy = "decode.method=greedy"
    heard = json.loads(cli("transcribe", learned, long, "--json", "--set", greedy).expect(0).stdout)
    assert " ".join(word["word"] for word in heard["words"]) == heard["text"]
    times = [time for word in heard["words"] for time in (word["start"], word["end"])]
    assert times == sorted(times)
    assert 177 < times[-1] <= 177 + soundfile.info(AUDIO[2]).duration + 0.1

    task, model = open_model(learned, overrides=[greedy])
    tracemalloc.start()
    for_inference(task, model).transcribe(long)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 180 * 16000 * 4 * 0.7


def test_the_bundle_is_the_average_only_where_that_wins_on_dev(recipe, out):
    options = (
        "checkpoint.keep_best=3",
        "train.ema=null",
        "optimizer.lr=0.5",
        "schedule.name=constant",
        "train.validate_every=2 steps",
    )
    stderr = runs.train(recipe, out, *options).expect(0).stderr
    tried = {
        line.partition(" give")[0][6:]: float(line.split()[-1][:-1])
        for line in stderr.splitlines()
        if line.startswith("Steps")
    }
    assert len(tried) == 2
    steps = json.loads((out / "results.json").read_text())["model"]["steps"]
    assert str(steps) == min(tried, key=tried.get)
    parts = [
        runs.tensors(out / f"checkpoints/step_{step:08}")["main_params/output.bias"]
        for step in steps
    ]
    np.testing.assert_allclose(
        runs.tensors(out / "model")["main_params/output.bias"], np.mean(parts, 0), atol=1e-6
    )


@pytest.mark.parametrize(
    ("step", "which"),
    [(4, "step_00000003, the latest"), (8, "step_00000005, the best by dev/loss")],
)
def test_an_unfinished_run_says_which_checkpoint_it_offers(recipe, out, step, which):
    runs.train(recipe, out, faults=kill_at_step(step))
    assert which in cli("transcribe", out, AUDIO[0]).expect(0).stderr


def test_wrong_input_gets_one_message(unbroken, trained, recipe, tmp_path):
    assert "no such audio file" in cli("transcribe", unbroken(), "missing.wav").refusal()
    assert "cannot be read as audio" in cli("transcribe", unbroken(), recipe).refusal()
    assert "neither a bundle nor a run" in cli("transcribe", tmp_path, AUDIO[0]).refusal()
    assert "not a recogniser" in cli("transcribe", trained("tts")[1], AUDIO[0]).refusal()
    assert (
        "gone.arpa"
        in cli("transcribe", unbroken(), AUDIO[0], "--set=decode.lm=gone.arpa").refusal()
    )
    assert "exists already" in cli("export", unbroken(), "--out", recipe).refusal()


def test_the_exported_pdz_has_the_averaged_weights_and_the_optimizer(unbroken, tmp_path):
    cli("export", unbroken(), "--format", "pdz", "--out", tmp_path / "x.pdz").expect(0)
    archive, step = (
        paddle.load(str(tmp_path / "x.pdz")),
        runs.tensors(runs.checkpoints(unbroken())[-1]),
    )
    assert load_model(unbroken()).model.set_state_dict(archive["main_params"]) == ([], [])
    bias = archive["main_params"]["output.bias"]
    np.testing.assert_array_equal(bias, step["trainer/extensions/EMA/main_params/output.bias"])
    assert f"{bias.name}_moment1_0" in archive["main_optimizer"]


def ckpt(*arguments, code=0):
    return json.loads(cli("ckpt", *arguments, "--json").expect(code).stdout)


def test_ckpt_lists_verifies_averages_and_prunes(finished, tmp_path):
    assert [(row["iteration"], row["best"]) for row in ckpt("list", finished)] == [
        (10, False),
        (12, True),
    ]
    assert "step_00000012" in cli("ckpt", "list", finished).stdout.splitlines()[-1]
    assert ckpt("average", finished, "--last", 2, "--out", tmp_path / "mean")["steps"] == [10, 12]
    assert isinstance(load_model(tmp_path / "mean").transcribe(AUDIO[0]), str)
    assert (
        "choose from 1 to 2"
        in cli("ckpt", "average", finished, "--best", 3, "--out", tmp_path / "x").refusal()
    )
    assert ckpt("prune", finished, "--keep-latest", 1, "--dry-run")["removed"] == ["step_00000010"]
    assert runs.saved_steps(finished) == [10, 12]
    assert ckpt("prune", finished, "--keep-latest", 1)["kept"] == ["step_00000012"]
    assert [row["ok"] for row in ckpt("verify", finished)] == [True, True]
    runs.flip_bit(finished / "checkpoints/step_00000012/state.safetensors")
    assert [row["ok"] for row in ckpt("verify", finished, code=2)] == [False, True]
