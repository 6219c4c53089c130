"""A recipe's data, network and step, put together as `train` does, but without a run."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from paddlespeech_ckpt.checkpoint.run_folder import RunFolder
from paddlespeech_ckpt.data.batching.loader import Step, StepLoader
from paddlespeech_ckpt.devices import device
from paddlespeech_ckpt.inference.pretrained_models import load_pretrained_weights
from paddlespeech_ckpt.job.assembly import Assembly
from paddlespeech_ckpt.job.first_weights import build_models
from paddlespeech_ckpt.job.resume.plan import ResumePlan
from paddlespeech_ckpt.job.setup import Setup, set_up
from paddlespeech_ckpt.recipe.loading import load_recipe


def assemble(
    recipe: str, overrides: Sequence[str], scratch: Path, loss_names: Sequence[str] = ("loss",)
) -> tuple[Setup, Assembly]:
    """Set up a recipe or a base config on the CPU, with `scratch` as its run folder.

    `loss_names` are the keys of the model's losses, which `train` learns from a dry run.
    """
    loaded = load_recipe(recipe, [*overrides, "train.device=cpu"], kinds=("recipes", "configs"))
    device.activate("cpu")
    run = RunFolder(scratch)
    setup = set_up(ResumePlan(loaded, run))
    models = build_models(setup.task)
    if setup.task.assets.pretrained_files:
        load_pretrained_weights(setup.task, models["main"])
    built = Assembly(setup, models)
    built.updater.loss_names = list(loss_names)
    return setup, built


def step_after(setup: Setup, completed: int) -> Step:
    """Load the step that the updater reads after `completed` steps, without moving the updater."""
    loader = StepLoader(setup.epochs, setup.examples["train"], rank=0, world_size=1)
    with closing(loader.steps(completed)) as steps:
        return next(steps)
