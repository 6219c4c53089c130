"""The `Task`: the one object that training talks to, and the class that users derive from."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np

from ..assets import Assets
from ..config.section import Section
from ..data.batching.batch import Batch, Example
from ..data.frontends.filterbank import FbankData
from ..data.settings import DataSettings
from ..data.utterance import Utterance
from ..errors import InputError
from ..pretrained.settings import ORIGIN, PREFIX
from ..schema import Recipe
from .graph import MAIN_GRAPH, Graph
from .scores import Scores, Totals, mean_scores, totals_of
from .spec import ModelSpec

T = TypeVar("T", bound="Task")
Losses = dict[str, Any]  # Tensors: "loss" is minimised, and the others are only logged.


class Task:
    """Derive from it, implement `build_model` and `loss`, and name it in a recipe's `task:`.

    By default an example is normalised filterbanks and character tokens, so a batch has `features`
    [batch, frames, bins], `tokens` [batch, length], `features_lengths`, `tokens_lengths`, the
    list of `utterances`, and in training the `step`. In the arguments, `model` is the Paddle layer.

    Each built-in model is such a subclass too. `recipe/task_building.py` joins the two.
    """

    kind: ClassVar[str] = ""  # "asr", "tts" or "vocoder"
    Data: ClassVar[type[DataSettings]] = FbankData
    # The keys under `model:`. With None, `model.name` chooses a built-in model of this kind.
    Model: ClassVar[type[Section] | Mapping[str, type[Section]] | None] = Section
    extra_sections: ClassVar[Mapping[str, type[Section]]] = {}
    metric: ClassVar[str] = "dev/loss"
    needs_text: ClassVar[bool] = True
    network_name: ClassVar[str] = "main"  # under which checkpoints store the model
    # For fine-tuning: the tensors with a row for each line of a table, as path -> (table, axis).
    named_rows: ClassVar[Mapping[str, tuple[str, int]]] = {}
    # How the paths begin of tensors that a pretrained model lacks. They keep their fresh values.
    new_layers: tuple[str, ...] = ()
    # Steps that only prepare for the real training. They are not timed, validated or ranked.
    first_stage_steps = 0

    model_spec: ClassVar[ModelSpec]
    assets: Assets

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.data: Any = recipe.data
        self.tokens = self.assets.tokenizer

    @classmethod
    def create(cls: type[T], recipe: Recipe, assets: Assets) -> T:
        """Make a task. The assets come first, since a subclass's `__init__` takes only a recipe."""
        task = cls.__new__(cls)
        task.assets = assets
        cls.__init__(task, recipe)
        return task

    @classmethod
    def metric_for(cls, recipe: Recipe) -> str:
        """The default of `checkpoint.metric`."""
        return cls.metric

    def error(self, key: str, problem: str) -> InputError:
        """An error about a key of the recipe, to raise in `check`."""
        return self.recipe.error(key, problem)

    def missing(self, method: str) -> InputError:
        """The error for a `method` that a subclass should have implemented."""
        return InputError(f"the task {self.recipe.task} has to implement {method}().")

    def normalise(self, features: np.ndarray) -> np.ndarray:
        """Extracted features as the model takes them, without augmentation."""
        return self.assets.frontend(features)

    def check(self) -> None:
        """Raise an `InputError` for what would otherwise fail only after training."""

    def check_stop(self, last_step: int) -> None:
        """Raise an `InputError` if a run that ends at `last_step` would learn nothing."""

    def check_opened(self, path: Path, step: int) -> None:
        """Warn if the weights of `step`, which were opened from `path`, are of no use."""

    # Data.

    def reject(self, utterance: Utterance, speed: float | None) -> str | None:
        """Why an utterance cannot be trained on at `speed`, or (with None) not be scored."""
        if self.needs_text and not utterance.text:
            return utterance.reject_for_empty_text()
        return None

    def batched_seconds(self, utterance: Utterance) -> float:
        """How much of an utterance goes into a training batch."""
        return utterance.seconds

    def example(
        self, utterance: Utterance, features: np.ndarray, rng: np.random.Generator | None
    ) -> Example:
        """Return an utterance's part of a batch: arrays, which the batch pads, and numbers.

        Args:
            utterance: its text, its speaker, and in `extra` the listing's other columns.
            features: as they were extracted, so neither normalised nor augmented.
            rng: for random draws. It is None outside training.
        """
        example: Example = {"features": self.assets.frontend(features, rng)}
        if self.needs_text:
            example["tokens"] = np.array(self.tokens.encode(utterance.text), int)
        return example

    def combine(
        self, examples: list[tuple[Utterance, Example]], rng: np.random.Generator | None
    ) -> list[tuple[Utterance, Example]]:
        """The rows of a training batch, which may mix or join its examples.

        `rng` is None in the dry run, which asks for the form that takes most memory.
        """
        return examples

    # Training.

    def build_model(self) -> Any:
        """The Paddle layer, with fresh weights."""
        raise self.missing("build_model")

    def auxiliary_networks(self) -> dict[str, Any]:
        """Layers that only help to train the model. Each gets an optimizer of its own."""
        return {}

    def frozen_layers(self) -> Sequence[str]:
        """Patterns, as in `train.freeze`, of the layers that are never trained."""
        return ()

    def is_trained(self, network_name: str, step: int) -> bool:
        """Whether a network's optimizer takes this step."""
        return True

    def rate_factor(self, step: int) -> float:
        """For training in stages, what the schedule's rate is multiplied by."""
        return 1.0

    def loss(self, model: Any, batch: Batch) -> Any:
        """The batch's mean loss: a tensor, or a dict with that at "loss".

        A step weights each of its batches by its number of utterances. If memory is short, it
        splits them. Multiply a mean over frames or tokens by `length_ratio` to stay exact then.
        """
        raise self.missing("loss")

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

    def key_to_save_memory(self, seconds: float, is_final: bool = True) -> str | None:
        """Any key to lower if `score`, or `test` if `is_final`, has no room for so many seconds."""
        return None

    def bytes_for_longest_texts(self, batch: Batch, is_final: bool) -> int:
        """The memory that `score`, or `test` if `is_final`, takes for texts that do not end."""
        return 0

    # Export.

    def export_inputs(self, length: int) -> dict[str, np.ndarray]:
        """Made-up arguments for the model's `forward`. An axis that varies is exported as free."""
        raise InputError(f"to be exported, the task {self.recipe.task} needs export_inputs().")

    def onnx_graphs(self, model: Any) -> dict[str, Graph]:
        """The graphs of an export to ONNX, by file name. By default, the model's `forward`."""
        return {MAIN_GRAPH: Graph(model, self.export_inputs)}

    def onnx_files(self) -> dict[str, bytes]:
        """What other programs need beside those graphs."""
        return {}

    # For a row with a `PretrainedFormat`.

    def from_pretrained(self, foreign: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The pretrained model's tensors under the paths of this one, and in its layout.

        Tensors in `named_rows` may be left out, and then keep their fresh values.
        """
        raise self.missing("from_pretrained")

    def to_pretrained(self, weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The reverse of `from_pretrained`."""
        raise self.missing("to_pretrained")

    def pretrained_files(self) -> dict[str, bytes]:
        """The files beside the weights in an export for transformers."""
        stored = self.assets.pretrained_files
        return {name.removeprefix(PREFIX): stored[name] for name in stored if name != ORIGIN}


def named_losses(result: Any) -> dict[str, Any]:
    """What `Task.loss` has returned, as a dict that begins with "loss"."""
    losses = dict(result) if isinstance(result, Mapping) else {"loss": result}
    if "loss" not in losses:
        raise InputError(f"loss() returned {list(losses)}. Name the one to minimise 'loss'.")
    return {"loss": losses["loss"]} | losses
