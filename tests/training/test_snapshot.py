"""What a user's own script gets from Snapshot."""

import itertools
import json
import math
import multiprocessing
import os
import random
import signal

import numpy as np
import paddle
import psutil
import pytest

import paddlespeech_ckpt as psc
from paddlespeech_ckpt import InputError, RunError, Snapshot, StandardUpdater, Trainer, report
from tests.support import runs
from tests.support.faults import (
    Signal,
    at_step,
)
from tests.support.processes import Process, cli, on_ranks
from tests.support.runs import saved_steps
from tests.support.scripts import Net, Points, batches, make_updater, run, seed, weights


class Stateful:
    reads = 0

    def __init__(self):
        self.position, self.items = 0, batches()

    def __len__(self):
        return 1000

    def __iter__(self):
        for self.position in range(self.position + 1, len(self) + 1):  # noqa: B020
            self.reads += 1
            yield self.items[self.position % 4]
        self.position = 0

    def state_dict(self):
        return {"position": self.position}

    def set_state_dict(self, state):
        self.position = state["position"]


class Gan(StandardUpdater):
    """As PaddleSpeech's are: it skips `__init__`, and draws from every generator."""

    def __init__(self, model, optimizer, loader):
        critic = Net()
        self.models = {"generator": model, "discriminator": critic}
        self.optimizers = {
            "generator": optimizer,
            "discriminator": paddle.optimizer.Momentum(0.01, parameters=critic.parameters()),
        }
        self.dataloader, self.state = loader, psc.UpdaterState(0, 0)
        self.train_iterator = iter(loader)

    def update_core(self, batch):
        for name, model in self.models.items():
            if name == "generator" or self.state.iteration > 5:
                self.optimizers[name].clear_grad()
                (model(*batch) * (random.random() + np.random.rand())).backward()
                self.optimizers[name].step()


def shuffled(noisy=False):
    return paddle.io.DataLoader(Points(noisy), batch_size=4, shuffle=True)


def jittered(rows):
    return [np.stack(column) + np.float32(random.random()) for column in zip(*rows, strict=True)]


def sampled():
    sampler = paddle.io.DistributedBatchSampler(Points(), 4, shuffle=True)
    return paddle.io.DataLoader(Points(), batch_sampler=sampler)


def restarting():
    return paddle.optimizer.lr.LinearWarmup(
        paddle.optimizer.lr.CosineAnnealingDecay(0.01, 4), 2, 0.0, 0.01
    )


SCRIPTS = {
    "list": make_updater,
    "shuffled": lambda: make_updater(shuffled()),
    "random dataset": lambda: make_updater(shuffled(noisy=True)),
    "random collate": lambda: make_updater(
        paddle.io.DataLoader(Points(), batch_size=4, collate_fn=jittered)
    ),
    "batch sampler": lambda: make_updater(sampled()),
    "stateful": lambda: make_updater(Stateful()),
    "gan": lambda: make_updater(kind=Gan),
    "nested scheduler": lambda: make_updater(rate=restarting()),
}


@pytest.mark.parametrize("stop", [2, 4, 7])
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_resume_is_exact_even_with_other_models_built_first(out, tmp_path, script, stop):
    expected = weights(run(tmp_path / "unbroken", 11, SCRIPTS[script]()).updater)
    run(out, stop, SCRIPTS[script]())
    updater = SCRIPTS[script]()
    if script != "gan":  # whose first pass is shuffled before anything can be restored
        seed(99)
    assert weights(run(out, 11, updater).updater) == expected
    runs.assert_same_tensors(runs.checkpoints(out)[-1], runs.checkpoints(tmp_path / "unbroken")[-1])


def test_getting_back_to_batch_900_reads_none_before_it(out):
    class Idle(StandardUpdater):
        def update_core(self, batch):
            pass

    run(out, 899, make_updater(Stateful(), Idle), every=(1, "epoch"))
    loader = run(out, 900, make_updater(Stateful(), Idle)).updater.dataloader
    assert (loader.reads, loader.position) == (1, 900)


def test_an_endless_loader_restarts_with_a_warning(out, caplog):
    for steps in (3, 5):
        run(out, steps, make_updater(itertools.cycle(batches())))
    assert "restarts from its beginning" in caplog.text
    assert saved_steps(out) == [3, 5]


def test_extensions_see_the_restored_step_and_get_their_state_back(out):
    class Counter(psc.Extension):
        def initialize(self, trainer):
            self.began, self.count = trainer.updater.state.iteration, 0

        def __call__(self, trainer):
            self.count += 1

        def state_dict(self):
            return {"count": paddle.to_tensor(self.count)}

        def set_state_dict(self, state):
            self.count = int(state["count"].numpy())

    run(out, 4, extensions=[Counter()])
    run(out, 6, extensions=[counter := Counter()])
    assert (counter.began, counter.count) == (4, 6)


def test_ema_follows_its_formula_across_a_restart(out):
    seen = [make_updater().model.fc1.weight.numpy()]

    def note(trainer):
        seen.append(trainer.updater.model.fc1.weight.numpy())

    run(out, 4, extensions=[psc.EMA(0.4), note])
    model = run(out, 9, extensions=[ema := psc.EMA(0.4), note]).updater.model
    average = seen[0]
    for step, value in enumerate(seen[1:], 1):
        average += (1 - min(0.4, (1 + step) / (10 + step))) * (value - average)
    with ema.applied():
        np.testing.assert_allclose(model.fc1.weight, average, rtol=1e-5)
    np.testing.assert_array_equal(model.fc1.weight, seen[-1])


def test_a_new_best_forces_a_save_and_metrics_belong_to_their_step(out):
    scores = {2: 0.5, 4: 0.3, 5: math.nan, 7: 0.4, 8: 0.9}

    @psc.make_extension(priority=psc.PRIORITY_WRITER)
    def validate(trainer):
        if score := scores.get(trainer.updater.state.iteration):
            report("dev/x", score)

    for steps in (5, 10):
        snapshot = Snapshot(1, keep_best=2, metric="dev/x", keep_every=(6, "iteration"))
        run(out, steps, snapshot=snapshot, every=(9, "iteration"), extensions=[validate])
    rows = runs.read_jsonl(out / "checkpoints/records.jsonl")
    assert {row["iteration"]: row["metrics"].get("dev/x") for row in rows} == {
        4: 0.3,
        6: None,
        7: 0.4,
        10: None,
    }


def test_a_lowered_limit_applies(out):
    run(out, 12, snapshot=Snapshot(-1))
    assert saved_steps(out) == [3, 6, 9, 12]
    run(out, 13, snapshot=Snapshot(2))
    assert saved_steps(out) == [12, 13]
    run(out, 13, snapshot=Snapshot(1))
    assert saved_steps(out) == [13]


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda lr: lr, 0.5),
        (lambda lr: paddle.optimizer.lr.StepDecay(lr, 5, 0.5), 0.25),
        (lambda lr: paddle.optimizer.lr.MultiplicativeDecay(lr, lambda _: 0.5), 0.5**7),
    ],
)
def test_a_changed_learning_rate_applies(out, caplog, make, expected):
    run(out, 6, make_updater(rate=make(0.01)))
    assert run(out, 6, make_updater(rate=make(0.5))).updater.optimizer.get_lr() == pytest.approx(
        expected
    )
    assert "was changed" in caplog.text


def test_another_model_or_optimizer_is_refused_with_the_difference(out):
    run(out, 3)
    wider = Net()
    wider.fc2 = paddle.nn.Linear(8, 3)
    with pytest.raises(InputError, match=r"fc2.weight is \[8, 2\] in the checkpoint and \[8, 3\]"):
        run(out, 6, make_updater(model=wider))
    model = Net()
    momentum = paddle.optimizer.Momentum(parameters=model.parameters())
    with pytest.raises(InputError, match="optimizer 'main' differs"):
        run(out, 6, StandardUpdater(model, momentum, batches()))
    assert saved_steps(out) == [3]


def test_an_overridden_state_dict_is_honoured(out, tmp_path):
    class Own(StandardUpdater):
        def state_dict(self):
            return {"net": self.model.state_dict(), "more": [self.optimizer.state_dict()]}

        def set_state_dict(self, state):
            assert isinstance(state["net"]["fc1.bias"], paddle.Tensor)
            self.model.set_state_dict(state["net"])
            self.optimizer.set_state_dict(state["more"][0])

    run(out, 5, make_updater(kind=Own))
    assert weights(run(out, 9, make_updater(kind=Own)).updater) == weights(
        run(tmp_path / "b", 9).updater
    )


def test_overridden_save_and_load_are_honoured(out):
    class Own(StandardUpdater):
        def save(self, path):
            super().save(path)
            path.with_suffix(".note").write_text(f"step {self.state.iteration}")

        def load(self, path):
            super().load(path)
            self.note = path.with_suffix(".note").read_text()

    run(out, 5, make_updater(kind=Own))
    assert run(out, 6, make_updater(kind=Own)).updater.note == "step 5"


def test_state_that_cannot_be_stored_is_refused_before_the_first_step(out):
    class Own(StandardUpdater):
        def state_dict(self):
            return super().state_dict() | {"thing": object()}

    with pytest.raises(InputError, match="cannot save 'thing'"):
        run(out, 5, updater := make_updater(kind=Own))
    assert updater.state.iteration == 0


def test_the_default_step_skips_a_bad_batch_and_batchnorm_forgets_it(out):
    model, data = Net(), batches()
    model.fc1 = paddle.nn.Sequential(model.fc1, paddle.nn.BatchNorm1D(8))
    data[2] = (data[2][0] * math.nan, data[2][1])
    updater = run(out, 4, make_updater(data, model=model), every=(1, "iteration")).updater
    runs.assert_same_tensors(*runs.checkpoints(out)[1:3])
    assert updater.guard.skipped == 1


class Spoils(StandardUpdater):
    error = None

    def update_core(self, batch):
        super().update_core(batch)
        if self.state.iteration == 4:
            self.model.fc1.bias.set_value(self.model.fc1.bias * math.inf)
            if self.error:
                raise self.error


def test_non_finite_weights_never_replace_good_ones(out):
    with pytest.raises(RunError, match=r"step 6 was not saved: main_params/fc1\.bias"):
        run(out, 9, make_updater(kind=Spoils), Snapshot(1))
    assert saved_steps(out) == [3]


def test_a_half_applied_step_is_never_the_resume_point(out, tmp_path):
    (updater := make_updater(kind=Spoils)).error = KeyError()
    with pytest.raises(KeyError):
        run(out, 9, updater, Snapshot(snapshot_on_error=True))
    assert saved_steps(out) == [3]
    assert (out / "checkpoints/error_step_00000004").is_dir()
    assert weights(run(out, 9).updater) == weights(run(tmp_path / "b", 9).updater)


def test_an_error_in_the_loader_saves_the_step_before_it(out):
    class Breaks(list):
        def __iter__(self):
            yield from batches(2)
            raise OSError

    with pytest.raises(OSError):  # noqa: PT011
        run(out, 9, make_updater(Breaks(batches())), Snapshot(snapshot_on_error=True))
    assert saved_steps(out) == [2]


def test_a_failing_writer_ends_the_loop_with_a_clear_error(out):
    def block(trainer):
        if trainer.updater.state.iteration == 4:
            trainer.get_extension("snapshot").wait()
            (out / "checkpoints/records.jsonl").unlink()
            (out / "checkpoints/records.jsonl").mkdir()

    with pytest.raises(RunError, match="cannot save step 6"):
        run(out, 1000, updater := make_updater(), extensions=[block])
    assert updater.state.iteration <= 9


def script_on_ranks(out, steps):
    from paddlespeech_ckpt.process.environment import rank

    paddle.distributed.init_parallel_env()
    seed()
    updater = make_updater(sampled(), model=paddle.DataParallel(Net()), rate=0.01)
    seed(rank())
    trainer = Trainer(updater, (steps, "iteration"), out)
    if rank() == 0:
        trainer.extend(Snapshot(), "own name", (2, "iteration"))
        trainer.extend(
            psc.StandardEvaluator(updater.model, batches()), trigger=psc.TimeTrigger(0.01)
        )
    trainer.run()
    print(b"".join(weights(updater)).hex())


def test_data_parallel_resumes_exactly_with_a_snapshot_on_rank_zero_alone(out, tmp_path):
    on_ranks(2, script_on_ranks, out, 3)[0].expect(0)
    ended = on_ranks(2, script_on_ranks, out, 7) + on_ranks(2, script_on_ranks, tmp_path / "b", 7)
    assert len({process.expect(0).stdout.split()[-1] for process in ended}) == 1
    manifest = json.loads((runs.checkpoints(out)[-1] / "manifest.json").read_text())
    assert list(manifest["state"]["main_params"]) == list(Net().state_dict())


def test_a_signal_ends_a_script_with_code_75(out):
    Process(run, out, 100, faults=[at_step(5, Signal(signal.SIGTERM))]).wait().expect(75)
    assert saved_steps(out) == [3, 5]


def with_workers(out):
    os.setpgid(0, 0)

    def signal_the_group(trainer):
        if trainer.updater.state.iteration == 2:
            os.killpg(0, signal.SIGTERM)
            (worker,) = psutil.Process().children()
            assert os.getpgid(worker.pid) != os.getpgid(0)

    multiprocessing.set_start_method("fork", force=True)
    loader = paddle.io.DataLoader(Points(), batch_size=4, num_workers=1, use_shared_memory=False)
    run(out, 100, make_updater(loader), extensions=[signal_the_group])


def test_a_signal_to_the_whole_group_spares_the_loaders_workers(out):
    Process(with_workers, out).wait().expect(75)
    assert saved_steps(out) == [2]


def test_a_failing_finalizer_does_not_cost_the_last_step(out):
    failing = psc.make_extension(finalizer=lambda trainer: 1 / 0)(lambda trainer: None)
    with pytest.raises(ZeroDivisionError):
        run(out, 4, extensions=[failing])
    assert saved_steps(out) == [3, 4]
    with pytest.raises(InputError, match="one Snapshot"):
        run(out, 5, extensions=[Snapshot()])


def test_prune_knows_what_a_script_keeps(out):
    run(out, 10, snapshot=Snapshot(-1, keep_every=(6, "iteration")))
    cli("ckpt", "prune", out, "--keep-latest", 1).expect(0)
    assert saved_steps(out) == [6, 10]


def test_a_platform_stores_and_serves_the_updater(tmp_path):
    class Platform:
        def bind(self, save, load, infer):
            self.save, self.load, self.infer = save, load, infer

    first, second = Platform(), Platform()
    psc.bind_platform(first, original := make_updater(rate=0.01))
    psc.bind_platform(second, copy := make_updater(rate=0.01))
    for _ in range(5):
        original.update()
        first.save(tmp_path)
    second.load(tmp_path)
    assert float(first.infer(batches()[0])) == float(second.infer(batches()[0]))
    assert copy.state == original.state
    assert copy.optimizer.state_dict().keys() != original.optimizer.state_dict().keys()
    assert len(copy.optimizer.state_dict()) == len(original.optimizer.state_dict())
