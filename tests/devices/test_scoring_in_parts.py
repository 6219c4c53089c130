"""Scoring and transcribing on a device that is too small for their batches."""

import json

import paddle
import pytest

from paddlespeech_ckpt.devices.device import current
from paddlespeech_ckpt.errors import InputError
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.models.whisper import guards
from paddlespeech_ckpt.models.whisper.architecture import Architecture
from paddlespeech_ckpt.models.whisper.network import Whisper
from paddlespeech_ckpt.tasks import evaluation
from paddlespeech_ckpt.tasks.batch_splitter import BatchSplitter
from tests.support import device, runs, simulated
from tests.support.processes import cli

SPLIT = "does not fit into memory, so scoring and decoding go on in parts"
# Training takes short windows. The attention of each full one takes tens of megabytes to decode.
HEAVY_DECODING = ("decode.window=full", "data.batch_seconds=30", "train.score_untuned=[]")
HEAVY_DECODING += ("data.joined_share=0",)
FOR_ONE_WINDOW = 100  # megabytes
FOR_NO_WINDOW = 24


def split(splitter, lengths, room, tried):
    def work(part):
        tried.append(list(part))
        if len(part) * max(part) > room:
            raise MemoryError
        return list(part)

    return splitter.map(work, lengths, seconds_of=float, explain=lambda length: f"{length} s.")


def test_a_size_that_has_failed_is_not_tried_again():
    splitter = BatchSplitter(current().is_out_of_memory)
    tried = []
    assert split(splitter, [4, 4, 3, 3, 3], 9, tried) == [[4, 4], [3, 3], [3]]
    assert [len(part) for part in tried] == [5, 3, 2, 2, 1]
    tried.clear()
    assert split(splitter, [2] * 9, 9, tried) == tried == [[2] * 4, [2] * 4, [2]]


def test_the_member_that_does_not_fit_is_named_and_other_errors_pass():
    splitter = BatchSplitter(current().is_out_of_memory)
    with pytest.raises(InputError, match="out of memory on 10 s"):
        split(splitter, [1, 1, 10, 1], 9, [])
    with pytest.raises(ZeroDivisionError):
        splitter.map(lambda part: 1 / 0, [1, 2], float, str)


class FitsOneUtterance:
    """Scoring runs out of memory on any larger batch."""

    def install(self):
        on_batch = evaluation.on_batch

        def limited(model, task, arrays, work):
            if len(arrays["utterances"]) > 1:
                raise MemoryError
            return on_batch(model, task, arrays, work)

        evaluation.on_batch = limited


def test_a_voices_losses_stay_means_over_the_whole_batch(trained):
    recipe, run = trained("tts")
    arguments = ("evaluate", run, recipe.parent / "dev.jsonl", "--set=data.batch_seconds=30")
    whole = cli(*arguments, "--json").expect(0)
    parts = cli(*arguments, "--json", faults=[FitsOneUtterance()]).expect(0)
    assert SPLIT in parts.stderr
    assert json.loads(parts.stdout) == pytest.approx(json.loads(whole.stdout), rel=1e-4)


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    recipe = runs.write_recipe(tmp_path_factory.mktemp("whisper"), runs.TINY_BY_TASK["whisper"])
    runs.write_jsonl(recipe.parent / "dev.jsonl", runs.sample_rows("dev", 4))
    return recipe


def previews(run):
    return [runs.curve(run / "visualdl", f"transcripts/{n}", "text") for n in range(4)]


@pytest.mark.slow
@pytest.mark.simulated
def test_a_run_scores_and_shows_the_same_on_a_small_device(whisper, tmp_path):
    keys = (*HEAVY_DECODING, "train.stop=2 steps")
    large, small = tmp_path / "large", tmp_path / "small"
    assert SPLIT not in simulated.expect(simulated.train(whisper, large, *keys)).stderr
    ended = simulated.train(whisper, small, *keys, megabytes=FOR_ONE_WINDOW)
    before, _, after = simulated.expect(ended).stderr.partition("Training ")
    assert SPLIT in before
    assert SPLIT not in after.partition("is the best")[0], "validation has forgotten the dry run"
    for row, expected in zip(runs.history(small), runs.history(large), strict=True):
        assert row == pytest.approx(expected, rel=1e-5)
    assert (small / "results.json").read_text() == (large / "results.json").read_text()
    for shown, expected in zip(previews(small), previews(large), strict=True):
        assert shown
        assert [point.text for point in shown] == [point.text for point in expected]


@pytest.mark.simulated
def test_an_utterance_that_cannot_be_scored_is_named_before_the_first_step(whisper, out):
    keys = (*HEAVY_DECODING, "data.batch_seconds=2")
    (ended,) = simulated.train(whisper, out, *keys, megabytes=FOR_NO_WINDOW)
    assert "out of memory on scoring the single utterance 'dev_00" in ended.refusal()
    assert "dev.jsonl:" in ended.refusal()
    assert "train.precision" in ended.refusal()
    assert not (out / "metrics.jsonl").exists()


@pytest.mark.slow
@pytest.mark.simulated
@pytest.mark.parametrize("command", ["evaluate", "transcribe"])
def test_a_command_gives_the_same_on_a_small_device(whisper, command):
    sources = [whisper.parent / "dev.jsonl"]
    if command == "transcribe":
        sources = [row["audio"] for row in runs.sample_rows("dev", 4)]
    arguments = (command, whisper.parent / "whisper_sample", *sources, "--json")
    keys = ("--set=decode.method=beam", "--set=decode.beam_size=2")

    def run(megabytes):
        return cli(*arguments, *keys, env=device.environment(megabytes=megabytes))

    large, small = run(8192).expect(0), run(FOR_ONE_WINDOW).expect(0)
    assert SPLIT in small.stderr
    assert SPLIT not in large.stderr
    assert small.stdout == large.stdout != ""
    refusal = run(FOR_NO_WINDOW).refusal()
    assert "dev_00" in refusal
    assert "Lower decode.beam_size" in refusal


def test_the_room_for_the_longest_texts_is_what_their_cache_takes(whisper):
    keys = ["decode.method=beam", "decode.beam_size=3", "decode.batch_size=2"]
    task, network = open_model(whisper.parent / "whisper_sample", "cpu", overrides=keys)
    batch = {"features": paddle.ones([3, 100, 20]), "clip_frames": paddle.to_tensor([100, 80, 60])}
    cache = network.decoder.start(paddle.ones([2, 50, 16]), None, queries=3)
    network.decoder.step(paddle.ones([2 * 3, guards.token_limit(100)], "int64"), cache)
    held = sum(x.numpy().nbytes for layer in cache.layers for x in layer.text)
    assert task.bytes_for_longest_texts(batch, is_final=True) == held
    assert task.bytes_for_longest_texts(batch, is_final=False) == held / 3


def assert_cache_is_half():
    sizes = {"d_model": 8, "num_mel_bins": 4, "vocab_size": 9}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 8}
    decoder = Whisper(Architecture(**sizes)).decoder
    with paddle.no_grad(), current().autocast("bf16"):
        cache = decoder.start(paddle.ones([1, 5, 8]), None, queries=3)
        decoder.step(paddle.ones([1, 2], "int64"), cache)
    (layer,) = cache.layers
    assert {x.dtype for x in (*layer.audio, *layer.text)} == {paddle.bfloat16}


@pytest.mark.simulated
def test_under_mixed_precision_whispers_cache_is_in_half_precision():
    simulated.call(assert_cache_is_half)
