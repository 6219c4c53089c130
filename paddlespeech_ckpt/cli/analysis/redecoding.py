"""Runs a network over a split once, and decodes its outputs with any decoding weights."""

from collections.abc import Callable, Mapping

from paddle import nn

from ...data.batching.batch import Batch
from ...data.features import SplitFeatures
from ...data.utterance import Utterance
from ...decoding.search import Search
from ...models.ctc.task import CtcTask
from ...models.transducer.task import TransducerTask
from ...tasks.evaluation import ScoredExamples, evaluating, over_batches

SearchingTask = CtcTask | TransducerTask
# A batch's texts, from a task and a search that have the weights to try.
SecondPass = Callable[[SearchingTask, Search], list[str]]


class Redecoder:
    """Holds the outputs of `network` for the utterances of `features`."""

    def __init__(self, task: SearchingTask, network: nn.Layer, features: SplitFeatures) -> None:
        self._task = task
        self._network = network
        self._batches: list[tuple[list[Utterance], SecondPass]] = []
        # The results stay in this process: `over_batches` would send them to other ranks.
        over_batches(network, ScoredExamples(task, features), self._run_network)

    def score(self, weights: Mapping[str, float]) -> tuple[float, float]:
        """Return the WER and the CER with `weights`, which are values of keys under `decode:`."""
        recipe = self._task.recipe.with_values("decode", **weights)
        task = self._task.create(recipe, self._task.assets)
        search = self._task.search.with_weights(weights)
        results = []
        with evaluating(self._network):
            for utterances, second_pass in self._batches:
                texts = task.as_references(second_pass(task, search), utterances)
                results.append(list(zip(utterances, texts, strict=True)))
        scores = task.summarise(results)
        return scores["wer"], scores["cer"]

    def _run_network(self, batch: Batch) -> None:
        if isinstance(self._task, CtcTask):
            second_pass = _ctc_pass(self._task, self._network, batch)
        else:
            second_pass = _transducer_pass(self._task, self._network, batch)
        self._batches.append((batch["utterances"], second_pass))


def _ctc_pass(first_task: CtcTask, network: nn.Layer, batch: Batch) -> SecondPass:
    outputs = first_task.forward(network, batch)
    log_probabilities = outputs.log_probabilities()
    kept = outputs if "attention_weight" in first_task.search.weights_in_use() else None

    def second_pass(task: SearchingTask, search: Search) -> list[str]:
        assert isinstance(task, CtcTask)
        texts = []
        for number, found in enumerate(map(search, log_probabilities)):
            best = task.choose(network, found, kept, number) if kept else found[0]
            texts.append(task.tokens.decode(best.tokens))
        return texts

    return second_pass


def _transducer_pass(first_task: TransducerTask, network: nn.Layer, batch: Batch) -> SecondPass:
    audio, lengths = first_task.encode(network, batch)
    steps = first_task.steps(network)

    def second_pass(task: SearchingTask, search: Search) -> list[str]:
        found = search.transduce(steps, audio, lengths, first_task.frame_seconds, with_times=False)
        return [transcript.text for transcript in found]

    return second_pass
