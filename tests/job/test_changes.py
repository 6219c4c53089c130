import json
import shutil

import pytest
import yaml

from tests.support import runs
from tests.support.faults import kill_at_step
from tests.support.runs import contents, history, saved_steps, train


def test_a_longer_stop_keeps_the_schedules_horizon(recipe, finished):
    stderr = (
        train(
            recipe,
            finished,
            "train.stop=16 steps",
            "checkpoint.keep_latest=1",
            "checkpoint.keep_best=0",
        )
        .expect(0)
        .stderr
    )
    assert "train.stop was 12 steps, and is now 16 steps" in stderr
    assert "checkpoint.keep_latest was 2, and is now 1" in stderr
    assert yaml.safe_load((finished / "config.yaml").read_text())["schedule"]["total"] == "12 steps"
    assert history(finished)[-1]["train/lr"] == pytest.approx(3e-3 * 0.01)
    assert json.loads((finished / "results.json").read_text())["step"] == 16
    assert saved_steps(finished) == [16]


def test_a_run_that_ends_in_its_warm_up_is_told_so_and_not_of_a_floor(recipe, out):
    for steps, is_in_warmup in ((2, True), (3, True), (6, False)):
        stderr = train(recipe, out, f"train.stop={steps} steps").expect(0).stderr
        assert ("ends inside its warm-up of 4 steps" in stderr) == is_in_warmup
        assert ("stays at its floor" in stderr) != is_in_warmup


def test_schedule_total_stretches_the_schedule(recipe, finished):
    train(recipe, finished, "train.stop=14 steps", "schedule.total=24 steps").expect(0)
    assert history(finished)[-1]["train/lr"] == pytest.approx(3e-3 * (0.01 + 0.99 / 2))


def test_a_new_learning_rate_reaches_the_weights(recipe, out):
    train(recipe, out, "train.ema=null", faults=kill_at_step(4))
    before = runs.tensors(runs.checkpoints(out)[-1])["main_params/output.bias"]
    stderr = train(recipe, out, "train.ema=null", "optimizer.lr=1e-9").expect(0).stderr
    assert "optimizer.lr was 0.003, and is now 1e-09" in stderr
    after = runs.tensors(runs.checkpoints(out)[-1])["main_params/output.bias"]
    assert after == pytest.approx(before, abs=1e-7)


@pytest.mark.parametrize(
    ("override", "difference"),
    [
        ("model.hidden=9", "model.hidden was 8, and is now 9"),
        ("data.mel_bins=9", "data.mel_bins was 12, and is now 9"),
        ("optimizer.name=sgd", "optimizer.name was adamw, and is now sgd"),
        ("seed=1", "seed was 0, and is now 1"),
    ],
)
def test_what_would_make_it_another_run_is_refused(recipe, finished, override, difference):
    before = contents(finished)
    message = train(recipe, finished, override).refusal()
    assert difference in message
    assert "another --out" in message
    assert contents(finished) == before


@pytest.mark.parametrize(
    ("edit", "difference"),
    [
        (lambda rows: rows[1:], "had 12 utterances, and has 11"),
        (lambda rows: [rows[0] | {"text": "q"}, *rows[1:]], "the tokens would gain 'q'"),
        (lambda rows: [rows[0] | {"audio": rows[1]["audio"]}, *rows[1:]], "differs in its audio"),
    ],
)
def test_changed_data_is_refused(recipe, finished, tmp_path, edit, difference):
    changed = runs.write_jsonl(tmp_path / "changed.jsonl", edit(runs.sample_rows("train", 12)))
    before = contents(finished / "checkpoints")
    assert (
        difference
        in train(recipe, finished, f"data.train={changed}", "train.stop=13 steps").refusal()
    )
    assert contents(finished / "checkpoints") == before
    assert (finished / "results.json").exists()


def test_data_may_move(recipe, finished, tmp_path):
    rows = [r | {"audio": shutil.copy(r["audio"], tmp_path)} for r in runs.sample_rows("train", 12)]
    moved = runs.write_jsonl(tmp_path / "moved.jsonl", rows)
    train(recipe, finished, f"data.train={moved}", "train.stop=13 steps").expect(0)


def test_a_runs_own_config_resumes_it(finished):
    train(finished / "config.yaml", finished, "train.stop=13 steps").expect(0)
    assert saved_steps(finished)[-1] == 13


def test_other_decoding_rewrites_the_bundle_once(recipe, finished):
    for overrides, has_words in ((["decode.words=train"], True), ([], False)):
        assert "is finished" not in train(recipe, finished, *overrides).expect(0).stderr
        assert (finished / "model/words.txt").exists() == has_words
        assert "is finished" in train(recipe, finished, *overrides).expect(0).stderr


def test_a_fresh_start_replaces_neither_results_nor_a_users_files(recipe, finished, out):
    shutil.rmtree(finished / "checkpoints")
    (out / "model").mkdir(parents=True)
    for name in ("model/net.py", "config.yaml"):
        (out / name).write_text("mine")
    for folder, named in ((finished, "results.json, model"), (out, "model, config.yaml")):
        before = contents(folder)
        assert f"would replace its {named}" in train(recipe, folder).refusal()
        assert contents(folder) == before
