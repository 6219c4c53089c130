"""Runs a CTC network over a split once, and decodes its outputs with any decoding weights."""

from collections.abc import Mapping

import numpy as np
from paddle import nn

from ...data.batching.batch import Batch
from ...data.features import SplitFeatures
from ...data.utterance import Utterance
from ...models.ctc.task import CtcTask, Outputs
from ...tasks.evaluation import ScoredExamples, evaluating, over_batches


class Redecoder:
    """Holds the outputs of `network` for the utterances of `features`."""

    def __init__(self, task: CtcTask, network: nn.Layer, features: SplitFeatures) -> None:
        self._task = task
        self._network = network
        self._is_rescored = "attention_weight" in task.search.weights_in_use()
        self._batches: list[tuple[list[Utterance], list[np.ndarray], Outputs | None]] = []
        # The results stay in this process: `over_batches` would send them to other ranks.
        over_batches(network, ScoredExamples(task, features), self._run_network)

    def score(self, weights: Mapping[str, float]) -> tuple[float, float]:
        """Return the WER and the CER with `weights`, which are values of keys under `decode:`."""
        recipe = self._task.recipe.with_values("decode", **weights)
        task = self._task.create(recipe, self._task.assets)
        search = self._task.search.with_weights(weights)
        results = []
        with evaluating(self._network):
            for utterances, log_probabilities, outputs in self._batches:
                texts = []
                for number, found in enumerate(map(search, log_probabilities)):
                    best = (
                        task.choose(self._network, found, outputs, number) if outputs else found[0]
                    )
                    texts.append(task.tokens.decode(best.tokens))
                results.append(
                    list(zip(utterances, task.as_references(texts, utterances), strict=True))
                )
        scores = task.summarise(results)
        return scores["wer"], scores["cer"]

    def _run_network(self, batch: Batch) -> None:
        outputs = self._task.forward(self._network, batch)
        kept = outputs if self._is_rescored else None
        self._batches.append((batch["utterances"], outputs.log_probabilities(), kept))
