"""The checks of the self-test. Every rank runs them, and rank zero judges the files it wrote."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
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


@dataclass(frozen=True)
class Gaps:
    """Relative differences from the same training on the CPU."""

    loss: float  # the largest in any step
    gradient: float  # likewise, of its norm
    change: float  # of what the training adds to the weights, as one vector


# A GPU's fp32 products may use TF32. Adam's first steps move each weight by the sign of its
# gradient, which rounding decides where that is almost zero. No step at all gives a change of 1.
TOLERANCES = {
    "fp32": Gaps(loss=5e-3, gradient=2e-2, change=0.3),
    "fp16": Gaps(loss=2e-2, gradient=0.1, change=0.5),
    "bf16": Gaps(loss=5e-2, gradient=0.2, change=0.7),
}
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
            "data": _data_section(spec),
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


def _data_section(spec: ModelSpec) -> dict[str, object]:
    section: dict[str, object] = {"train": "train.jsonl", "dev": "dev.jsonl", "batch_seconds": 4}
    if "spec_augment" in spec.data.model_fields:
        # Masked frames reach a fresh LayerNorm as zeros, where the gradient follows the rounding.
        section["spec_augment"] = {"time_masks": 0}
    return section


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
    return [
        _training(recipe, "start", "train.device=cpu", "train.stop=1 step"),
        _training(recipe, "cpu", "train.device=cpu"),
    ]


def _check_precisions(recipe: Path) -> Iterator[Result]:
    trainings = [_training(recipe, name, f"train.precision={name}") for name in TOLERANCES]
    problem = processes.on_all_ranks(trainings)
    for precision, tolerance in TOLERANCES.items():
        run = _run_folder(recipe, precision)
        reference = _run_folder(recipe, "cpu")
        start = _run_folder(recipe, "start")
        check = f"{recipe.stem} {precision}"
        yield _judge(check, run, problem, compare_runs, reference, start, tolerance)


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


def _largest_gap(run: Path, reference: Path, metric: str) -> float:
    """The largest relative difference in `metric` of a step. NaN if a value is missing."""
    found, expected = (
        np.array([row.get(metric, math.nan) for row in _metrics(path)]) for path in (run, reference)
    )
    return float(np.abs(found / expected - 1).max())


def _gap_of_changes(run: Path, reference: Path, start: Path) -> float:
    """How far the runs' changes of the weights differ. NaN if neither has changed any."""
    found, expected, before = (_last_weights(path) for path in (run, reference, start))
    with np.errstate(all="ignore"):
        return float(np.linalg.norm(found - expected) / np.linalg.norm(expected - before))


def _last_weights(run: Path) -> np.ndarray:
    arrays = folder.read(Store(run).folders()[-1]).arrays
    names = sorted(name for name in arrays if name.partition("/")[0].endswith("_params"))
    # BatchNorm's statistics change without the optimizer, and far more than the weights.
    trained = [name for name in names if not name.endswith(("._mean", "._variance"))]
    return np.concatenate([arrays[name].ravel().astype(np.float64) for name in trained])


def compare_runs(run: Path, reference: Path, start: Path, limits: Gaps) -> tuple[bool, str]:
    """Whether `run` has trained as `reference` has, both from the weights of `start`."""
    gaps = Gaps(
        loss=_largest_gap(run, reference, "train/loss"),
        gradient=_largest_gap(run, reference, "train/grad_norm"),
        change=_gap_of_changes(run, reference, start),
    )
    pairs = {name: (gap, getattr(limits, name)) for name, gap in asdict(gaps).items()}
    figures = ", ".join(f"{name} {gap:.1e} ({limit:g})" for name, (gap, limit) in pairs.items())
    detail = f"differs from the CPU by (at most): {figures}"
    return all(gap <= limit for gap, limit in pairs.values()), detail


def compare_resumed(unbroken: Path, resumed: Path, step: int) -> tuple[bool, str]:
    """A CPU has to give equal bits. An accelerator's kernels add in a varying order."""
    ours, theirs = (folder.read(Store(run).folders()[-1]).arrays for run in (resumed, unbroken))
    if all(np.array_equal(ours[name], theirs[name]) for name in theirs):
        return True, f"resumed from step {step}; tensors equal an unbroken run's"
    gap = _largest_gap(resumed, unbroken, "train/loss")
    detail = f"resumed from step {step}; tensors differ, and the loss is within {gap:.1e}"
    return device.current().is_accelerator and gap <= TOLERANCES["fp32"].loss, detail


def _find_memory_figures(run: Path) -> tuple[bool, str]:
    figures = {k: v for k, v in _metrics(run)[-1].items() if k.startswith("memory/")}
    detail = ", ".join(f"{k.removeprefix('memory/')} {v:.0f} MB" for k, v in figures.items())
    return bool(figures) and min(figures.values()) > 0, detail or "none was reported"


def _find_trace(run: Path) -> tuple[bool, str]:
    kind = "Kernel" if device.current().is_accelerator else "Operator"
    traces = (json.loads(path.read_bytes()) for path in run.glob("profile/*.json"))
    count = sum(event.get("cat") == kind for trace in traces for event in trace["traceEvents"])
    return count > 0, f"{count} {kind.lower()} events"
