"""The walk-throughs work from top to bottom, on the embedded corpus."""

import json
import signal
from contextlib import closing

import jiwer
import numpy as np
import pytest
import soundfile

from paddlespeech_ckpt import InputError
from paddlespeech_ckpt.pretrained.piper.source import PiperSource
from tests.support import hub, pages, runs, speech
from tests.support.faults import Signal, at_step
from tests.support.processes import ROOT, Process
from tests.support.slurm import Cluster, Job


def prepare(name, folder, more_rows=()):
    """Give `folder` the page's files, run its first command, and return the others.

    That command cuts one long recording. A stored model stands in for the pretrained one. It knows
    only six clips, so `more_rows` are added to the manifest.
    """
    page = ROOT / f"docs/guides/{name}.md"
    pages.write_files(page, folder)
    (folder / "audio").symlink_to(runs.SAMPLE / "audio")
    soundfile.write(folder / "talk.wav", speech.with_pauses(speech.CLIPS, 0.5), speech.RATE)
    (folder / "talk.txt").write_text("\n".join(speech.TEXTS))
    segment, *commands = pages.commands(page, "sh")
    segment[segment.index("--model") + 1] = str(speech.BUNDLE)
    run(folder, segment).expect(0)
    rows = runs.read_jsonl(folder / "cut.jsonl")
    assert [row["text"] for row in rows] == speech.TEXTS
    more = [{"audio": row["audio"], "text": row["text"]} for row in more_rows]
    runs.write_jsonl(folder / "cut.jsonl", rows + more)
    return commands


def run(folder, words, overrides=(), faults=()):
    """`overrides` go to `train` alone, which they shorten."""
    flags = [f"--set={override}" for override in overrides if words[1] == "train"]
    return Process(pages.run_in, folder, [*words, *flags], faults=faults).wait()


@pytest.mark.slow
def test_recordings_become_a_recogniser_in_sherpa_onnx(tmp_path):
    rows = [*runs.sample_rows("train", None)[8:], *runs.sample_rows("dev", None)]
    commands = prepare("recogniser", tmp_path, [*rows, *runs.sample_rows("test", None)[3:]])
    brief = ["train.stop=8 epochs"]
    printed = {words[1]: run(tmp_path, words, brief).expect(0).stdout for words in commands}
    assert json.loads((tmp_path / "runs/phone/results.json").read_text())["test"]["wer"] < 0.15
    said = [row["text"] for row in runs.sample_rows("test", 3)]
    assert jiwer.wer(said[0], printed["transcribe"].split("\t")[1].strip()) <= 0.34
    assert jiwer.wer(said, printed["listen.py"].splitlines()) < 0.25


@pytest.mark.slow
@pytest.mark.pretrained
def test_recordings_become_a_voice_in_piper(tmp_path):
    hub.snapshot("facebook/wav2vec2-base-960h")
    try:
        PiperSource("en_US-ljspeech-medium")
    except InputError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip(str(error))
    commands = prepare("voice", tmp_path)
    brief = ("model.tuning.encoder_steps=1", "train.stop=3 steps", "schedule.warmup=1 step")
    printed = {words[1]: run(tmp_path, words, brief).expect(0).stdout for words in commands}
    assert "recordings" in printed["evaluate"]
    before, after, in_piper = (
        soundfile.read(tmp_path / f"{name}.wav")[0] for name in ("before", "after", "piper")
    )
    assert not np.array_equal(before, after)
    for samples in (before, after, in_piper):
        assert 0.4 < len(samples) / 22050 < 3
        assert samples.std() > 0.01


@pytest.mark.cluster
def test_a_run_begins_on_one_machine_and_ends_on_a_cluster(tmp_path):
    commands = prepare(
        "cluster", tmp_path, runs.sample_rows("dev", None) + runs.sample_rows("test", 7)
    )
    split, pack, train, list_checkpoints, sbatch, compare, verify = commands
    brief = ("train.stop=6 steps", "train.log_every=1 step")
    run(tmp_path, split).expect(0)
    run(tmp_path, pack).expect(0)
    run(tmp_path, train, brief, faults=[at_step(3, Signal(signal.SIGINT))]).expect(75)
    run(tmp_path, list_checkpoints).expect(0)
    assert runs.saved_steps(tmp_path / "runs/big")[-1] == 3

    assert sbatch[:2] == ["sbatch", "train.sbatch"]
    with closing(Cluster()) as cluster:
        job = Job(cluster, tmp_path, [*sbatch[2:], *(f"--set={override}" for override in brief)])
        job.expect("COMPLETED", requeues=0)
    assert "the setup has changed" in job.output()
    assert "final dev/wer" in run(tmp_path, compare).expect(0).stdout
    run(tmp_path, verify).expect(0)

    run(tmp_path, [*train[:-1], "runs/alone"], brief).expect(0)
    moved, alone = (
        [row["train/loss"] for row in runs.history(tmp_path / "runs" / name)]
        for name in ("big", "alone")
    )
    assert len(alone) == 6
    assert moved == pytest.approx(alone, rel=1e-4)
