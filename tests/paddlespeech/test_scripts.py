"""PaddleSpeech's own TTS training scripts, with nothing changed but three imports."""

import importlib.util
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from visualdl import LogReader

from paddlespeech_ckpt.checkpoint import folder, tree
from tests.paddlespeech import tts_configs

pytestmark = pytest.mark.pretrained

# Each script's configuration, the key and value that stop it half way, and one of its losses.
SCRIPTS = {
    "fastspeech2": (tts_configs.fastspeech2(), {"max_epoch": 1}, "l1_loss"),
    "speedyspeech": (tts_configs.speedyspeech(), {"max_epoch": 1}, "ssim_loss"),
    "gan_vocoder/hifigan": (
        tts_configs.hifigan(16, resblock_kernel_sizes=[3], resblock_dilations=[[1]]),
        {"train_max_steps": 4},
        "generator_loss",
    ),
    "gan_vocoder/parallelwave_gan": (
        tts_configs.parallel_wavegan(),
        {"train_max_steps": 2},  # before the discriminator's first step
        "generator_loss",
    ),
}


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    """Six utterances, as PaddleSpeech's preprocessing leaves them."""
    root, rng, rows = tmp_path_factory.mktemp("dump"), np.random.default_rng(0), []
    for number in range(6):
        count = 4 + number
        durations = rng.integers(3, 6, count).tolist()
        frames, phones = sum(durations), rng.integers(2, 8, count).tolist()
        row = {"text": phones, "phones": phones, "tones": phones, "durations": durations}
        row |= {"text_lengths": count, "num_phones": count}
        row |= {"speech_lengths": frames, "num_frames": frames}
        shapes = {"speech": (frames, 80), "feats": (frames, 80), "wave": frames * 300}
        for name, shape in (shapes | {"pitch": (count, 1), "energy": (count, 1)}).items():
            row[name] = str(root / f"{number}_{name}.npy")
            np.save(row[name], rng.normal(0, 0.3, shape).astype("float32"))
        rows.append(json.dumps(row) + "\n")
    (root / "train.jsonl").write_text("".join(rows))
    (root / "dev.jsonl").write_text("".join(rows[:2]))
    (root / "ids.txt").write_text("".join(f"p{number} {number}\n" for number in range(8)))
    return root


def train(script, config, dump, out, monkeypatch):
    package = Path(importlib.util.find_spec("paddlespeech").origin).parent
    source, count = re.subn(
        r"from paddlespeech\S+ import (Snapshot|VisualDL|Trainer)\n",
        r"from paddlespeech_ckpt import \1\n",
        (package / "t2s/exps" / script / "train.py").read_text(),
    )
    assert count == 3
    (dump / "default.yaml").write_text(yaml.safe_dump(config))
    line = ["train.py", "--ngpu=0", f"--config={dump}/default.yaml", f"--output-dir={out}"]
    line += [f"--train-metadata={dump}/train.jsonl", f"--dev-metadata={dump}/dev.jsonl"]
    line += [
        f"--{kind}-dict={dump}/ids.txt" for kind in ("phones", "tones") if f"--{kind}" in source
    ]
    line += [f"--{device}=0" for device in ("nnpu", "nmlu") if f"--{device}" in source]
    monkeypatch.setattr(sys, "argv", line)
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    # Its updaters share a logger, which would keep this run's files open for the next run.
    for name, logger in namespace["logging"].root.manager.loggerDict.items():
        if name.endswith("_updater"):
            logger.handlers.clear()


def curve(out, tag):
    records = LogReader(file_path=str(out / "vdlrecords.run.log")).get_data("scalar", tag)
    return [(record.id, record.value) for record in records]


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_trains_reports_and_resumes_bit_for_bit(script, dump, tmp_path, monkeypatch):
    config, half_way, loss = SCRIPTS[script]
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    train(script, config, dump, whole, monkeypatch)
    train(script, config | half_way, dump, broken, monkeypatch)
    train(script, config, dump, broken, monkeypatch)

    log = (broken / "worker_0.log").read_text()
    assert re.findall(r"^iter: (\d)/\d, Rank: 0, .*avg_samples: 2, avg_ips", log, re.M) == [
        *"123456"
    ]
    assert log.count("Evaluate: ") == 2
    assert log.count("Resuming from step") == 1

    step, value = curve(broken, f"train/{loss}")[-1]
    assert step == 6
    assert value == pytest.approx(float(re.search(rf"iter: 6/6.* {loss}: ([\d.]+)", log)[1]), 1e-4)
    assert [step for step, _ in curve(broken, f"eval/{loss}")] == [3, 6]
    assert curve(broken, f"train/{loss}") == curve(whole, f"train/{loss}")

    ends = [folder.read(out / "checkpoints/step_00000006").models() for out in (whole, broken)]
    np.testing.assert_equal(*tree.transform(ends, np.asarray))
