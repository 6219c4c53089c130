import numpy as np
import pytest

from tests.support import runs
from tests.support.processes import cli

STILL = ("optimizer.lr=1e-12", "train.stop=1 step", "train.ema=null")


def tune(recipe, out, source, *overrides):
    return cli(*runs.train_arguments(recipe, out, *overrides), "--init-from", source)


def rows_by_name(run, tensor, table, axis):
    names = (run / "model" / table).read_text().split()
    return dict(
        zip(
            names,
            runs.tensors(run / "model")[f"main_params/{tensor}"].swapaxes(0, axis),
            strict=True,
        )
    )


@pytest.mark.parametrize(
    ("task", "change", "tensor", "table", "axis"),
    [
        ("asr", {"text": "a b"}, "output.weight", "tokens.txt", 1),
        ("tts", {"speaker": "a"}, "speakers.weight", "speakers.txt", 0),
    ],
)
def test_rows_follow_their_names(
    recipe, unbroken, trained, tmp_path, out, task, change, tensor, table, axis
):
    recipe, source = (recipe, unbroken()) if task == "asr" else trained(task)
    first, *rest = runs.sample_rows("train", 12)
    manifest = runs.write_jsonl(tmp_path / "m.jsonl", [first | change, *rest])
    stderr = tune(recipe, out, source, f"data.train={manifest}", *STILL).expect(0).stderr
    old, new = (rows_by_name(run, tensor, table, axis) for run in (source, out))
    assert list(new).index("a") < len(new) - 2
    for name in old:
        np.testing.assert_allclose(new[name], old[name], atol=1e-8)
    assert "left new: a" in stderr
    assert tensor in stderr.partition("Resized")[2]
    assert [row["step"] for row in runs.history(out)] == [1]


def test_frozen_layers_stay_and_the_runs_own_checkpoint_wins(recipe, unbroken, out, tmp_path):
    frozen = 'train.freeze=[subsampling, "grus.*"]'
    tune(recipe, out, unbroken() / "model", frozen, "train.stop=3 steps").expect(0)
    again = tune(recipe, out, tmp_path / "gone", frozen, "train.stop=5 steps").expect(0)
    assert "--init-from is not used" in again.stderr
    old, new = (runs.tensors(run / "model") for run in (unbroken(), out))
    changed = {
        name.split("/")[1].split(".")[0] for name in old if not np.array_equal(old[name], new[name])
    }
    assert changed == {"norms", "output"}


def test_a_recurrent_layer_trains_above_frozen_ones(recipe, out):
    runs.train(recipe, out, "train.freeze=[subsampling, norms]", "train.stop=1 step").expect(0)
    slots = {
        name.split("/")[2].split(".")[0]
        for name in runs.tensors(runs.checkpoints(out)[0])
        if "moment" in name
    }
    assert slots == {"grus", "output"}


def test_a_vocoders_bundle_leaves_the_discriminator_new(trained, out):
    recipe, source = trained("vocoder")
    assert (
        "Left new: all of discriminator"
        in tune(recipe, out, source / "model", *STILL).expect(0).stderr
    )


@pytest.mark.parametrize(
    ("override", "message"),
    [
        (
            "model.hidden=9",
            "does not fit the model: norms.1.weight is [16] in the checkpoint and [18]",
        ),
        ("train.freeze=[gru]", "'gru' matches nothing"),
        ("train.freeze=['*']", "nothing is left"),
    ],
)
def test_any_other_mismatch_is_an_error(recipe, unbroken, out, override, message):
    assert message in tune(recipe, out, unbroken(), override).refusal()
