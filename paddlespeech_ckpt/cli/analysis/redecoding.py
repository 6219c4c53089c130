"""Runs a CTC network over a split once, and decodes its outputs with any decoding weights."""

from collections.abc import Mapping

from paddle import nn

from ...data.batching.batch import Batch
from ...models.ctc.task import CtcTask
from ...tasks.base import Task
from ...tasks.evaluation import ScoredExamples, evaluating, over_batches
from ...text.transcript import Transcript


class Redecoder:
    """Holds the outputs of `network` for `examples`. `task` must be a `CtcTask`."""

    def __init__(self, task: Task, network: nn.Layer, examples: ScoredExamples) -> None:
        assert isinstance(task, CtcTask)
        self._task = task
        self._network = network
        self._is_rescored = "attention_weight" in self._task.search.weights_in_use()
        self._batches: list[Batch] = []
        # The results stay in this process: `over_batches` would send them to other ranks.
        over_batches(network, examples, self._run_network)

    def score(self, weights: Mapping[str, float]) -> tuple[float, float]:
        """Return the WER and the CER with `weights`, which are values of keys under `decode:`."""
        recipe = self._task.recipe.with_values("decode", **weights)
        task = self._task.create(recipe, self._task.assets)
        assert isinstance(task, CtcTask)
        search = self._task.search.with_weights(weights)

        def decode(network: nn.Layer, batch: Batch, with_times: bool) -> list[Transcript]:
            transcripts = []
            outputs = batch["outputs"]
            for number, found in enumerate(map(search, batch["log_probabilities"])):
                best = task.choose(network, found, outputs, number) if outputs else found[0]
                transcripts.append(Transcript(task.tokens.decode(best.tokens)))
            return transcripts

        task.decoder = decode  # The task then scores the texts exactly as `evaluate` does.
        with evaluating(self._network):
            scores = task.summarise([task.test(self._network, batch) for batch in self._batches])
        return scores["wer"], scores["cer"]

    def _run_network(self, batch: Batch) -> None:
        outputs = self._task.forward(self._network, batch)
        self._batches.append(
            {
                "utterances": batch["utterances"],
                "log_probabilities": outputs.log_probabilities(),
                "outputs": outputs if self._is_rescored else None,
            }
        )
