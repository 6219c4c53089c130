"""The `Task`: the one object that training talks to, and the class that users derive from."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..assets import Assets
from ..config.section import Section
from ..data.batching.batch import Batch, Example
from ..data.frontends.filterbank import FbankData, FbankFrontend
from ..data.settings import DataSettings
from ..data.utterance import Utterance
from ..devices.onnx_session import Session
from ..errors import InputError
from ..models.graph import MAIN_GRAPH, Graph
from ..models.spec import ModelSpec
from ..models.table import MODELS
from ..schema import Recipe
from ..tokenizers.table import Tokenizer
from .scores import Scores, Totals, mean_scores, totals_of

if TYPE_CHECKING:
    from ..models import base as models


class Task:
    """Derive from it, implement `build_model` and `loss`, and name it in a recipe's `task:`.

    By default an example is normalised filterbanks and character tokens, so a batch has `features`
    [batch, frames, bins], `tokens` [batch, length], `features_lengths`, `tokens_lengths`, the
    list of `utterances`, and in training the `step`. Methods that you do not override are passed on
    to the model's row of the model table. In their arguments, `model` is the Paddle layer.
    """

    Data: ClassVar[type[DataSettings]] = FbankData
    Model: ClassVar[type[Section] | Mapping[str, type[Section]]] = Section
    extra_sections: ClassVar[Mapping[str, type[Section]]] = {}
    metric: ClassVar[str] = "dev/loss"
    # For fine-tuning: the tensors with a row for each line of a table, as path -> (table, axis).
    named_rows: ClassVar[Mapping[str, tuple[str, int]]] = {}
    # The parts for a `Model` that is not in the model table.
    default_spec: ClassVar[ModelSpec] = ModelSpec(
        "", Section, FbankData, FbankFrontend, Tokenizer, "base:Model"
    )

    assets: Assets

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.data: Any = recipe.data
        self.model_spec = self.spec_for(recipe.model)
        self.tokens = self.assets.tokenizer

    @classmethod
    def create(cls, recipe: Recipe, assets: Assets) -> "Task":
        """Make a task. The assets come first, since a subclass's `__init__` takes only a recipe."""
        task = cls.__new__(cls)
        task.assets = assets
        cls.__init__(task, recipe)
        return task

    @classmethod
    def spec_for(cls, settings: Section) -> ModelSpec:
        """The row for a recipe's `model:` section, with what this class adds to it."""
        rows = (spec for spec in MODELS.values() if isinstance(settings, spec.settings))
        spec = next(rows, cls.default_spec)
        data = spec.data if cls.Data is cls.default_spec.data else cls.Data
        return dataclasses.replace(
            spec, data=data, sections={**spec.sections, **cls.extra_sections}
        )

    @classmethod
    def metric_for(cls, recipe: Recipe) -> str:
        """The default of `checkpoint.metric`."""
        return cls.metric

    @functools.cached_property
    def definition(self) -> "models.Model":
        """The model's own code. It imports Paddle, which checking data does not need."""
        return self.model_spec.import_model()(self.recipe, self.assets)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("definition", "assets", "model_spec"):
            raise AttributeError(name)
        return getattr(self.definition, name)

    def check_stop(self, last_step: int) -> None:
        """Raise an `InputError` if a run that ends at `last_step` would learn nothing."""
        if last_step <= (first := self.first_stage_steps):
            problem = (
                f"the run would end at step {last_step}, and its first {first} steps only prepare "
                f"for the training. Write well over {first} steps. For a trial, lower "
                f"{self.first_stage_key}."
            )
            raise self.error("train.stop", problem)

    def error(self, key: str, problem: str) -> InputError:
        """An error about a key of the recipe, to raise in `check`."""
        return self.recipe.error(key, problem)

    def normalise(self, features: np.ndarray) -> np.ndarray:
        """Extracted features as the model takes them, without augmentation."""
        return self.assets.frontend(features)

    def check(self) -> None:
        """Raise an `InputError` for what would otherwise fail only after training."""

    # Data.

    def reject(self, utterance: Utterance, speed: float | None) -> str | None:
        """Why an utterance cannot be trained on at `speed`, or (with None) not be scored."""
        return None if utterance.text else utterance.reject_for_empty_text()

    def batched_seconds(self, utterance: Utterance) -> float:
        """How much of an utterance goes into a training batch."""
        return utterance.seconds

    def example(
        self, utterance: Utterance, features: np.ndarray, rng: np.random.Generator | None
    ) -> Example:
        """Arrays, which a batch pads, and numbers. `rng` is None outside training."""
        return self.definition.example(utterance, features, rng)

    # Training.

    def build_model(self) -> Any:
        return self.definition.build_network()

    def loss(self, model: Any, batch: Batch) -> Any:
        """The batch's mean loss: a tensor, or a dict with that at "loss".

        A step weights each of its batches by its number of utterances.
        """
        return self.definition.loss(model, batch)

    def extensions(self) -> Iterable[Any]:
        """Extensions of your own, for the recipe's Trainer. Every rank runs them."""
        return ()

    # Evaluation.

    def score(self, model: Any, batch: Batch) -> Scores:
        """A dev batch's numbers, each a mean over its utterances or (total, count)."""
        return named_losses(self.loss(model, batch))

    def preview(self, model: Any, batch: Batch) -> dict[str, Any]:
        """What VisualDL shows of a few dev utterances at each validation."""
        return {}

    def test(self, model: Any, batch: Batch) -> Any:
        """A batch's part of the final scores. It is sent to the other ranks for `summarise`."""
        return totals_of(self.score(model, batch), batch)

    def summarise(self, results: Sequence[Totals | Any]) -> dict[str, Any]:
        """What `results.json` and `evaluate` report, from each batch's result of `test`."""
        return mean_scores(results)

    # Inference.

    def for_inference(self, model: Any) -> Any:
        """What `load_model` returns."""
        return model

    def export_inputs(self, length: int) -> dict[str, np.ndarray]:
        """Made-up arguments for the model's `forward`. An axis that varies is exported as free."""
        return self.definition.export_inputs(length)

    def onnx_graphs(self, model: Any) -> dict[str, Graph]:
        """The graphs of an export to ONNX, by file name. By default, the model's `forward`."""
        return {MAIN_GRAPH: Graph(model, self.export_inputs)}

    def onnx_files(self) -> dict[str, bytes]:
        """What other programs need beside those graphs."""
        return {}

    def for_onnx(self, graphs: Mapping[str, Session]) -> Any:
        """What `load_model` returns for that export. It must not import Paddle."""
        return graphs[MAIN_GRAPH]


def named_losses(result: Any) -> dict[str, Any]:
    """What `Task.loss` has returned, as a dict that begins with "loss"."""
    losses = dict(result) if isinstance(result, Mapping) else {"loss": result}
    if "loss" not in losses:
        raise InputError(f"loss() returned {list(losses)}. Name the one to minimise 'loss'.")
    return {"loss": losses["loss"]} | losses
