import contextlib
import json
import os
import pickle
import shutil

import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlespeech_ckpt import Snapshot
from paddlespeech_ckpt.checkpoint import paddlespeech
from paddlespeech_ckpt.checkpoint.store import Store
from paddlespeech_ckpt.errors import DamageError, InputError
from tests.support import runs, scripts
from tests.support.processes import cli
from tests.support.scripts import Net, make_updater, run, weights


def plain_updater():
    scripts.seed()
    return make_updater(model=Net(dropout=0))


def write_pdz(updater, folder):
    """As PaddleSpeech's Snapshot does."""
    path = folder / "snapshot_iter_6.pdz"
    paddle.save(updater.state_dict(), str(path))
    (folder / "records.jsonl").write_text(
        json.dumps({"path": f"/gone/{path.name}", "iteration": 6})
    )


def write_parts(updater, folder):
    paddle.save(updater.model.state_dict(), str(folder / "1.pdparams"))
    paddle.save(updater.optimizer.state_dict(), str(folder / "1.pdopt"))
    (folder / "1.json").write_text(json.dumps({"step": 6, "epoch": 1, "val_loss": 2.0}))


@pytest.fixture(params=[write_pdz, write_parts])
def old_run(request, tmp_path):
    (tmp_path / "old/checkpoints").mkdir(parents=True)
    request.param(run(tmp_path / "ours", 6, plain_updater()).updater, tmp_path / "old/checkpoints")
    return tmp_path / "old"


def test_a_script_resumes_an_old_run_with_its_optimizer_and_keeps_its_files(old_run, out):
    before = runs.contents(old_run)
    resumed = run(old_run, 15, plain_updater(), Snapshot(max_size=1, pdz=True))
    assert weights(resumed.updater) == weights(run(out, 15, plain_updater()).updater)
    assert set(before.values()) <= set(runs.contents(old_run).values())
    assert before.keys() <= runs.contents(old_run).keys()


def test_import_makes_a_run_that_resumes(old_run, tmp_path, out):
    (row,) = json.loads(
        cli("ckpt", "import", old_run, "--out", tmp_path / "new", "--json").expect(0).stdout
    )
    assert row["iteration"] == 6
    resumed = run(tmp_path / "new", 9, plain_updater())
    assert weights(resumed.updater) == weights(run(out, 9, plain_updater()).updater)


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("name", "newest", "keys"),
    [
        ("t2s_run", "snapshot_iter_12.pdz", ("main_params", "main_optimizer")),
        ("s2t_run", "3", ("params", "optimizer")),
    ],
)
def test_what_paddlespeech_itself_wrote_lands_on_the_right_tensors(tmp_path, name, newest, keys):
    old = shutil.copytree(runs.SHARED_DATA / "paddlespeech_runs" / name, tmp_path / name)
    for path in (old, old / "checkpoints"):
        path.chmod(0o755)
    expected = json.loads((old / "expected.json").read_text())
    parameters, slots = (expected["checkpoints"][newest][key] for key in keys)
    updater = run(old, expected["iteration"]).updater
    assert updater.state.epoch == expected["epoch"]
    for path, parameter in updater.model.named_parameters():
        moment = updater.optimizer.state_dict()[f"{parameter.name}_moment1_0"]
        assert float(parameter.sum()) == pytest.approx(parameters[path]["sum"], abs=1e-6)
        theirs = slots[f"{parameters[path]['paddle_name']}_moment1_0"]
        assert float(moment.sum()) == pytest.approx(theirs["sum"], abs=1e-6)


def test_pdz_files_are_pruned_with_their_steps_and_paddle_reads_them(out, tmp_path):
    updater = run(out, 9, snapshot=Snapshot(max_size=2, pdz=True)).updater
    names = sorted(path.name for path in (out / "checkpoints").glob("*.pdz"))
    assert names == ["snapshot_iter_6.pdz", "snapshot_iter_9.pdz"]
    updater.save(tmp_path / "x.pdz")
    for path in (out / "checkpoints" / names[-1], tmp_path / "x.pdz"):
        assert b"numpy._core" not in path.read_bytes()
        archive = paddle.load(str(path))
        assert archive.keys() == {"epoch", "iteration", "main_params", "main_optimizer"}
        assert archive["main_optimizer"].keys() == updater.optimizer.state_dict().keys()
        np.testing.assert_array_equal(
            archive["main_params"]["fc1.weight"], updater.model.fc1.weight
        )


def test_save_and_load_carry_a_run_to_another_updater(out, tmp_path):
    run(tmp_path / "a", 6, plain_updater()).updater.save(tmp_path / "x.pdz")
    (other := plain_updater()).load(tmp_path / "x.pdz")
    assert weights(scripts.run(tmp_path / "b", 9, other).updater) == weights(
        run(out, 9, plain_updater()).updater
    )


class Runs:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return os.mkdir, (self.marker,)


def test_a_pickle_that_names_code_is_refused_unrun(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    path = tmp_path / "checkpoints/snapshot_iter_1.pdz"
    for payload in (Runs(str(tmp_path / "ran")), np.array([None])):
        path.write_bytes(pickle.dumps({"iteration": 1, "x": payload}))
        with pytest.raises(DamageError, match=r"only arrays and plain containers|array of object"):
            paddlespeech.read(path)
        with pytest.raises(InputError, match="every checkpoint"):
            Store(tmp_path).resume_point()
    assert not (tmp_path / "ran").exists()


SOUND = pickle.dumps(
    {"iteration": 1, "main_params": {"w": ("w_0", np.ones(2))}, "main_optimizer": {}}, 4
)


@given(at=st.integers(0, len(SOUND)), junk=st.binary(max_size=8), cut=st.booleans())
def test_any_bytes_give_a_checkpoint_or_our_own_error(tmp_path, at, junk, cut):
    (tmp_path / "x.pdz").write_bytes(SOUND[:at] + junk + (b"" if cut else SOUND[at + len(junk) :]))
    with contextlib.suppress(DamageError):
        assert isinstance(paddlespeech.read(tmp_path / "x.pdz").record.iteration, int)
