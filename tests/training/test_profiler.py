import json

import paddle
import pytest

from paddlespeech_ckpt import Snapshot, Trainer
from paddlespeech_ckpt.devices import device
from paddlespeech_ckpt.training.extensions.profiler_options import ProfilerOptions
from tests.support import runs
from tests.support.processes import command, on_ranks
from tests.support.scripts import make_updater

lacks_driver = paddle.is_compiled_with_cuda() and "gpu" not in device.accelerators()
needs_a_tracer = pytest.mark.skipif(lacks_driver, reason="a GPU build cannot trace without a GPU")


def table(caplog):
    (message,) = (message for message in caplog.messages if message.startswith("Profile of"))
    rows = message.partition("\n\n")[0].splitlines()[2:]
    return {name: list(map(float, cells)) for name, *cells in map(str.split, rows)}


def test_paddlespeechs_grammar():
    options = ProfilerOptions.parse(" batch_range = [ 3, 8 ] ; state=cpu; exit_on_finished=False;")
    assert options == ProfilerOptions((3, 8), "CPU", exit_on_finished=False, timer_only=False)
    assert ProfilerOptions.parse("sorted_key=ave").timer_only


@pytest.mark.parametrize(
    "wrong",
    [
        "batch_rang=[1,2]",
        "batch_range=[5,2]",
        "state=TPU",
        "sorted_key=x",
        "timer_only=maybe",
        "state",
    ],
)
def test_a_wrong_option_is_an_error(wrong):
    with pytest.raises(ValueError, match="profiler options"):
        Trainer(make_updater(), profiler_options=wrong)


def test_exit_on_finished_saves_and_ends_cleanly(out, caplog):
    trainer = Trainer(
        make_updater(), (99, "iteration"), out, [Snapshot()], "batch_range=[2,5];sorted_key=calls"
    )
    with pytest.raises(SystemExit) as exit:
        trainer.run()
    assert exit.value.code == 0
    assert runs.saved_steps(out) == [4, 5]
    calls = {name: row[0] for name, row in table(caplog).items()}
    assert calls == dict.fromkeys(
        ["read", "forward", "backward", "optimizer", "update", "step"], 3
    ) | {"snapshot": 1}
    assert list(calls)[-1] == "snapshot"
    assert not (out / "profile").exists()


@pytest.mark.gpu_build
@pytest.mark.skipif(not lacks_driver, reason="needs a GPU build and no GPU")
def test_training_goes_on_when_the_tracer_cannot_start(out, caplog):
    options = "batch_range=[1,3];exit_on_finished=false;timer_only=false"
    (trainer := Trainer(make_updater(), (4, "iteration"), out, profiler_options=options)).run()
    assert trainer.updater.state.iteration == 4
    assert "timings but no trace" in caplog.text
    assert table(caplog)["step"][0] == 2


@needs_a_tracer
def test_more_detail_gives_a_longer_summary_and_training_may_go_on(tmp_path, caplog):
    traces = {}
    for detail in ("Default", "OpDetail"):
        caplog.clear()
        options = "batch_range=[0,2];exit_on_finished=false;sorted_key=max"
        options += f";tracer_option={detail};profile_path={tmp_path / detail}"
        (trainer := Trainer(make_updater(), (4, "iteration"), profiler_options=options)).run()
        assert trainer.updater.state.iteration == 4
        longest = [row[3] for row in table(caplog).values()]
        assert longest == sorted(longest, reverse=True)
        traces[detail] = (tmp_path / detail / "summary_rank0.txt").read_text()
    assert traces["OpDetail"].count("\n") > traces["Default"].count("\n")


@needs_a_tracer
def test_each_rank_writes_a_trace_that_visualdl_opens(recipe, out):
    from visualdl.component.profiler.parser.event_node import load_profiler_json
    from visualdl.component.profiler.profiler_data import ProfilerData

    arguments = [
        *runs.train_arguments(recipe, out),
        "--profiler_options=batch_range=[1,4];timer_only=false",
    ]
    for ended in on_ranks(2, command, *arguments):
        ended.expect(0)
    assert not (out / "results.json").exists()
    for rank in range(2):
        (trace,) = (out / "profile").glob(f"rank{rank}_*.paddle_trace.json")
        names = {
            event.get("name", "").partition("[")[0]
            for event in json.loads(trace.read_text())["traceEvents"]
        }
        assert names >= {"read", "forward", "backward", "optimizer", *["snapshot"] * (rank == 0)}
        data = ProfilerData("run", f"rank{rank}", "0", load_profiler_json(str(trace)))
        assert {"Overview", "Operator"} <= set(data.get_views())
        assert "Operator Summary" in (out / f"profile/summary_rank{rank}.txt").read_text()
