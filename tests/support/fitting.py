"""Builds a recipe's task and trains its network on one batch, all in the test's own process."""

import importlib

import paddle

from paddlespeech_ckpt.checkpoint.run_folder import RunFolder
from paddlespeech_ckpt.devices.device import upload
from paddlespeech_ckpt.job.preparation import extract_features, fit_assets, read_splits
from paddlespeech_ckpt.recipe.loading import load_recipe
from paddlespeech_ckpt.recipe.task_building import create_task
from paddlespeech_ckpt.tasks.base import named_losses
from paddlespeech_ckpt.tasks.evaluation import ScoredExamples

from . import runs


def short_rows(count=3):
    """The shortest utterances of the sample corpus that all have different texts."""
    by_text = {row["text"]: row for row in runs.sample_rows("train", 40)}
    return sorted(by_text.values(), key=lambda row: len(row["text"]))[:count]


def case_of(name):
    return importlib.import_module(f"tests.models.cases.{name}")


def recipe_of(name, folder):
    """The text of a tiny recipe for a model of the table."""
    recipe = case_of(name).RECIPE
    return recipe(folder) if callable(recipe) else recipe


def prepare(folder, text, rows=None, overrides=()):
    """The task of a recipe without data files, and one batch of `rows` without augmentation."""
    listing = runs.write_jsonl(folder / "train.jsonl", rows or short_rows())
    (folder / "recipe.yaml").write_text(text)
    data = [f"data.train={listing}", f"data.dev={listing}", "data.workers=1"]
    recipe = load_recipe(str(folder / "recipe.yaml"), [*data, *overrides])
    run = RunFolder(folder)
    splits = read_splits(recipe, run, None)
    features = extract_features(splits, run)
    task = create_task(recipe, fit_assets(splits.task, features["train"]))
    arrays = ScoredExamples(task, features["dev"]).batch(range(len(features["dev"].utterances)))
    return task, {name: upload(value) for name, value in arrays.items()}


def fit(task, network, batch, steps, learning_rate, trained=None):
    """Minimise the task's loss with Adam, and return each step's loss terms.

    Only the weights of `trained` change, which is the network itself by default.
    """
    network.train()
    optimizer = paddle.optimizer.Adam(
        learning_rate,
        beta2=0.98,
        parameters=(trained or network).parameters(),
        grad_clip=paddle.nn.ClipGradByGlobalNorm(1.0),
    )
    history = []
    for step in range(1, steps + 1):
        optimizer.clear_grad()
        losses = named_losses(task.loss(network, batch | {"step": step}))
        losses["loss"].backward()
        optimizer.step()
        history.append({name: float(value) for name, value in losses.items()})
    network.eval()
    return history
