"""The checks of the self-test. Every rank runs them, and rank zero judges the files it wrote."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from ...checkpoint import folder
from ...checkpoint.store import Store
from ...devices import device
from ...distributed import ranks
from ...errors import InputError
from ...files import builtin_folder
from ...models.table import MODELS
from ...process.environment import world_size
from ...tasks.spec import ModelSpec
from . import processes
from .worker import Training

# The largest relative difference from the CPU's loss. A GPU's fp32 products may use TF32.
TOLERANCES = {"fp32": 5e-3, "fp16": 2e-2, "bf16": 5e-2}
_STEPS = 4
_KILLED_AT_STEP = 6
_UTTERANCES = {"train": 16, "dev": 2}


@dataclass(frozen=True)
class Result:
    check: str
    passed: bool
    detail: str


def run_checks(scratch: Path) -> Iterator[Result]:
    """Train each built-in model in each precision, then kill and resume a run, in `scratch`."""
    recipes = _write_recipes(scratch)
    references = [training for recipe in recipes for training in _references(recipe)]
    if problem := processes.on_the_cpu(references):
        yield Result("training on the CPU", False, problem)
        return
    for recipe in recipes:
        yield from _check_precisions(recipe)
    yield from _check_resume(recipes[0])


def _write_recipes(scratch: Path) -> list[Path]:
    """One for each row of the model table, on a few utterances of the embedded corpus."""
    corpus = builtin_folder("recipes") / "sample" / "corpus"
    for split, count in _UTTERANCES.items():
        rows = map(json.loads, (corpus / f"{split}.jsonl").read_text().splitlines()[:count])
        lines = (json.dumps(row | {"audio": str(corpus / row["audio"])}) + "\n" for row in rows)
        (scratch / f"{split}.jsonl").write_text("".join(lines))
    paths = []
    for name, spec in MODELS.items():
        recipe = {
            "extends": spec.small_config,
            "data": {"train": "train.jsonl", "dev": "dev.jsonl", "batch_seconds": 4},
            "model": _model_section(name, spec, scratch),
            "optimizer": {"lr": 1e-4},
            "schedule": {"name": "constant", "warmup": "0 steps"},
            "train": {
                "stop": f"{_STEPS} steps",
                "microbatches": world_size(),
                "log_every": "1 step",
                "validate_every": "1000 steps",
                "score_untuned": [],
            },
            "checkpoint": {"every": "2 steps", "keep_best": 0},
        }
        paths.append(scratch / f"{name}.yaml")
        paths[-1].write_text(yaml.safe_dump(recipe))
    return paths


def _model_section(name: str, spec: ModelSpec, scratch: Path) -> dict[str, object]:
    section: dict[str, object] = {"name": name}
    if "dropout" in spec.settings.model_fields:
        section["dropout"] = 0  # Each kind of device draws its own masks.
    if spec.write_sample:
        sample = scratch / f"{name}_pretrained"
        section["pretrained"] = str(sample)
        spec.write_sample_to(sample)
    return section


def _run_folder(recipe: Path, variant: str) -> Path:
    return recipe.with_name(f"{recipe.stem}_{variant}")


def _training(recipe: Path, variant: str, *overrides: str, profile: str | None = None) -> Training:
    """All start from the same stored weights, since each device would draw others."""
    out = _run_folder(recipe, variant)
    start = _run_folder(recipe, "start")
    init_from = None if out == start else str(start)
    return Training(str(recipe), str(out), list(overrides), init_from, profile)


def _references(recipe: Path) -> list[Training]:
    return [_training(recipe, "start", "train.stop=1 step"), _training(recipe, "cpu")]


def _check_precisions(recipe: Path) -> Iterator[Result]:
    trainings = [_training(recipe, name, f"train.precision={name}") for name in TOLERANCES]
    problem = processes.on_all_ranks(trainings)
    for precision, tolerance in TOLERANCES.items():
        run = _run_folder(recipe, precision)
        reference = _run_folder(recipe, "cpu")
        check = f"{recipe.stem} {precision}"
        yield _judge(check, run, problem, compare_losses, reference, tolerance)


def _check_resume(recipe: Path) -> Iterator[Result]:
    endless = _training(recipe, "killed", "train.stop=100 steps")
    problem = processes.on_all_ranks([endless], _KILLED_AT_STEP)
    killed = _run_folder(recipe, "killed")
    unbroken = _run_folder(recipe, "unbroken")
    saved = ranks.from_rank_zero(lambda: [record.iteration for record in Store(killed).records()])
    if problem or not saved:
        yield Result("kill and resume", False, problem or "the killed run left no checkpoint")
        return
    stop = f"train.stop={saved[-1] + _STEPS} steps"
    profile = "batch_range=[1,3];timer_only=false;exit_on_finished=false"
    problem = processes.on_all_ranks(
        [_training(recipe, "killed", stop), _training(recipe, "unbroken", stop, profile=profile)]
    )
    yield _judge("kill and resume", unbroken, problem, compare_resumed, killed, saved[-1])
    yield _judge("memory figures", unbroken, problem, _find_memory_figures)
    yield _judge("profiler trace", unbroken, problem, _find_trace)


def _judge(
    check: str,
    run: Path,
    problem: str | None,
    verdict: Callable[..., tuple[bool, str]],
    *arguments: object,
) -> Result:
    """`verdict(run, *arguments)` if the run has finished, and otherwise its process's `problem`."""

    def judge() -> Result:
        if not (run / "results.json").exists():
            return Result(check, False, problem or "the run did not finish")
        try:
            return Result(check, *verdict(run, *arguments))
        except (InputError, OSError, ValueError) as error:
            return Result(check, False, str(error))

    return ranks.from_rank_zero(judge)


def _metrics(run: Path) -> list[Mapping[str, float]]:
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def _largest_gap(run: Path, reference: Path) -> float:
    """The largest relative difference in the loss of a step. NaN if a loss is missing."""
    losses, expected = (
        np.array([row.get("train/loss", math.nan) for row in _metrics(path)])
        for path in (run, reference)
    )
    return float(np.abs(losses / expected - 1).max())


def compare_losses(run: Path, reference: Path, tolerance: float) -> tuple[bool, str]:
    """Whether every step of `run` has the loss of the `reference` run, and the figures."""
    gap = _largest_gap(run, reference)
    rows = _metrics(run)
    detail = f"{len(rows)} steps; the loss is within {gap:.1e} of the CPU's (limit {tolerance:g})"
    if skipped := rows[-1].get("train/skipped"):
        detail += f"; {skipped:g} skipped"
    return gap <= tolerance and skipped != len(rows), detail


def compare_resumed(unbroken: Path, resumed: Path, step: int) -> tuple[bool, str]:
    """A CPU has to give equal bits. A GPU's kernels add in a varying order."""
    ours, theirs = (folder.read(Store(run).folders()[-1]).arrays for run in (resumed, unbroken))
    if all(np.array_equal(ours[name], theirs[name]) for name in theirs):
        return True, f"resumed from step {step}; tensors equal an unbroken run's"
    gap = _largest_gap(resumed, unbroken)
    detail = f"resumed from step {step}; tensors differ, and the loss is within {gap:.1e}"
    return device.on_gpu() and gap <= TOLERANCES["fp32"], detail


def _find_memory_figures(run: Path) -> tuple[bool, str]:
    figures = {k: v for k, v in _metrics(run)[-1].items() if k.startswith("memory/")}
    detail = ", ".join(f"{k.removeprefix('memory/')} {v:.0f} MB" for k, v in figures.items())
    return bool(figures) and min(figures.values()) > 0, detail or "none was reported"


def _find_trace(run: Path) -> tuple[bool, str]:
    kind = "Kernel" if device.on_gpu() else "Operator"
    traces = (json.loads(path.read_bytes()) for path in run.glob("profile/*.json"))
    count = sum(event.get("cat") == kind for trace in traces for event in trace["traceEvents"])
    return count > 0, f"{count} {kind.lower()} events"
