"""Starts a job as `train` would, takes a few steps, and throws the result away."""

import shutil
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ...checkpoint import folder
from ...checkpoint.folder import Checkpoint
from ...checkpoint.live import VanishedError, retrying
from ...checkpoint.retention import trusted
from ...checkpoint.run_folder import RunFolder
from ...devices import device
from ...devices.base import MEGABYTE
from ...distributed import ranks
from ...errors import DamageError, InputError
from ...process.environment import rank, world_size
from ...process.memory import held_by_workers, peak_resident
from ...schema import Recipe
from ...terminal import log
from ...training import triggers
from ...training.step.updater import RecipeUpdater
from ..assembly import Assembly
from ..dry_run import LATE_STEP, dry_run, try_scoring
from ..first_weights import build_models, initial_models
from ..resume.plan import ResumePlan
from ..setup import Setup, set_up
from ..train import Options, connect, describe_size
from .largest_batch import BatchTrials, LargestBatch
from .storage import Sizes, most_checkpoints, sizes_of

_TIMED_STEPS = 10
_TIMED_SECONDS = 20  # or fewer steps, if they take longer than this


@dataclass(frozen=True)
class DeviceMemory:
    """In bytes."""

    peak: int
    total: int


@dataclass(frozen=True)
class Forecast:
    """What a job will need. Sizes are in bytes."""

    recipe: Recipe
    device: str
    parameters: str  # in words
    first_step: int  # the number of steps that are done already
    last_step: int | None  # None if a time ends the run
    steps_per_epoch: int
    step_seconds: float
    parts: int  # into which a microbatch is split
    largest_batch: LargestBatch
    device_memory: DeviceMemory | None  # of the fullest accelerator
    host_memory: list[int]  # of each rank
    sizes: Sizes
    most_checkpoints: int | None
    free_disk: int
    cache: int


def forecast(given: Recipe, options: Options) -> Forecast:
    """Measure the job. It fills the cache, and leaves the run, its lock and its mirror alone."""
    connect(given.train)
    run = RunFolder(options.out, is_read_only=True)
    checkpoint = ranks.from_rank_zero(lambda: _resume_point(run, options.resume_from))
    plan = ResumePlan(given, run, checkpoint, options.allow_changed_data)
    setup = set_up(plan)
    plan.log_changes()
    task = setup.task
    recipe = task.recipe
    with device.refusing_too_large_model():
        if checkpoint:  # Fresh weights take the same memory and time as the run's.
            models = build_models(task)
        else:
            models = initial_models(task, options.init_from, is_resumed=False)
        assembly = Assembly(setup, models)
    updater = assembly.updater
    last_step = triggers.last_iteration(assembly.limit, updater)
    sizes = sizes_of(assembly, setup)
    copy_for_saving = sizes.checkpoint if rank() == 0 else 0

    if device.current().is_accelerator:
        largest, device_memory = _try_accelerator(assembly, setup, last_step)
        resident = 0
    else:
        largest = _try_cpu(assembly, setup, last_step, sizes.state + copy_for_saving)
        device_memory = None
        resident = peak_resident() + sizes.state
    with closing(updater):
        step_seconds = _time_steps(updater, last_step or LATE_STEP)
        host_memory = max(resident, peak_resident()) + held_by_workers() + copy_for_saving

    return Forecast(
        recipe=recipe,
        device=device.current().kind,
        parameters=describe_size(assembly),
        first_step=plan.step,
        last_step=last_step,
        steps_per_epoch=updater.updates_per_epoch,
        step_seconds=step_seconds,
        parts=updater.splitting.parts,
        largest_batch=min(ranks.gather(largest), key=lambda batch: batch.seconds),
        device_memory=device_memory,
        host_memory=ranks.gather(host_memory),
        sizes=sizes,
        most_checkpoints=most_checkpoints(recipe, last_step, updater.updates_per_epoch),
        free_disk=_free_disk(options.out),
        cache=sum(split.features.cached_bytes() for split in setup.examples.values()),
    )


@retrying
def _resume_point(run: RunFolder, resume_from: int | None) -> Checkpoint | None:
    """The last healthy checkpoint, or that of `--resume-from`, without its tensors."""
    records = run.store.records()
    if resume_from is None:
        candidates = trusted(records)
    else:
        candidates = [record for record in records if record.iteration == resume_from]
        if resume_from and not candidates:
            raise InputError(
                f"--resume-from {resume_from}: {run.path} has no checkpoint of that step. "
                "'paddlespeech-ckpt ckpt list' shows the others."
            )
    for record in reversed(candidates):
        try:
            found = folder.read(run.store.path / record.name, weights_only=True)
        except VanishedError:
            raise
        except DamageError as error:
            if record is candidates[0]:
                raise
            log.warning("skipping a damaged checkpoint: %s.", error)
        else:
            return Checkpoint(found.record, found.skeleton, {}, found.files)
    return None


def _try_accelerator(
    assembly: Assembly, setup: Setup, last_step: int | None
) -> tuple[LargestBatch, DeviceMemory]:
    here = device.current()
    ranks.each(lambda: dry_run(assembly.updater, assembly.model, setup.examples, last_step))
    peak = round(here.peak_memory()["max_mem_allocated"] * MEGABYTE)  # The search will fill it.
    memories = ranks.gather(DeviceMemory(peak, here.total_memory()))
    log.info("Looking for the largest data.batch_seconds that fits.")
    trials = BatchTrials(setup, assembly.updater, last_step or LATE_STEP)
    largest = ranks.each(trials.search_accelerator)
    return largest, max(memories, key=lambda memory: memory.peak / memory.total)


def _try_cpu(
    assembly: Assembly, setup: Setup, last_step: int | None, later_bytes: int
) -> LargestBatch:
    recipe = setup.task.recipe
    trials = BatchTrials(setup, assembly.updater, last_step or LATE_STEP)

    def try_batches() -> LargestBatch:
        largest = trials.estimate_for_cpu(later_bytes)
        if largest.seconds < trials.most_audio(recipe.data.batch_seconds):
            raise recipe.error("data.batch_seconds", _too_large_for_cpu(largest, trials))
        dry_run(assembly.updater, assembly.model, setup.examples, last_step)
        try_scoring(assembly.model, setup.examples)
        return largest

    return ranks.each(try_batches)


def _too_large_for_cpu(largest: LargestBatch, trials: BatchTrials) -> str:
    problem = "these batches would fill the host's memory, and the system might end the run"
    if largest.seconds < trials.most_audio(largest.seconds or 0.1):
        fewer_ranks = ", or start fewer ranks on each node" if world_size() > 1 else ""
        return (
            f"{problem}. Not even the longest utterance fits beside the optimizer's state. Set "
            f"train.lora, train.freeze or train.recompute{fewer_ranks}."
        )
    return (
        f"{problem}. About {largest.seconds:g} fits. Lower it, and raise train.microbatches to "
        "keep the size of a step."
    )


def _time_steps(updater: RecipeUpdater, last_step: int) -> float:
    """The mean seconds of the run's last steps, in which all of its networks are trained."""
    updater.state.iteration = max(0, last_step - _TIMED_STEPS - 1)
    updater.update()  # It waits for the loader to start, and creates the optimizers' state.
    started = time.monotonic()
    steps = 0
    while True:
        updater.update()
        steps += 1
        (elapsed,) = ranks.highest([time.monotonic() - started])
        if steps == _TIMED_STEPS or elapsed >= _TIMED_SECONDS:
            return elapsed / steps


def _free_disk(out: Path) -> int:
    path = out.absolute()
    return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free
