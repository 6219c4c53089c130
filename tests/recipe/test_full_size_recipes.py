"""The full-size recipes train alike on 1 device and on 8, for about as long as PaddleSpeech's."""

import numpy as np
import pytest

from paddlespeech_ckpt.data.batching.epochs import Epochs
from paddlespeech_ckpt.data.batching.loader import StepLoader
from paddlespeech_ckpt.job.preparation import batching_of
from paddlespeech_ckpt.recipe.loading import load_recipe
from tests.support.batches import RowsAsBatches, step_after

# The training sets: utterances, hours, and the shape of a beta distribution that roughly
# resembles their lengths.
CORPORA = {
    "ljspeech": (12_900, 23.6, (3, 1.6)),
    "csmsc": (9_800, 11.6, (4, 4)),
    "aishell": (120_098, 151, (6, 13)),
    "librispeech": (281_241, 961, (2.5, 1)),
}


def simulated_epochs(recipe):
    """As many utterances and hours as the recipe's corpus has, without any audio."""
    count, hours, shape = CORPORA[recipe.data.corpus]
    lengths = np.random.default_rng(0).beta(*shape, count)
    lengths *= hours * 3600 / lengths.sum()
    if crop := getattr(recipe.data, "crop_seconds", None):
        lengths[:] = crop
    return Epochs(lengths, recipe.seed, batching_of(recipe))


@pytest.mark.parametrize(
    ("name", "steps", "utterances"),
    [
        # The steps of PaddleSpeech's released FastSpeech2 checkpoints, and their batch size.
        ("ljspeech/tts", 100_000, 64),
        ("csmsc/tts", 76_000, 64),
        # Its Conformers: epochs x utterances / (batch size x accumulation x GPUs).
        ("aishell/conformer", 240 * 120_098 / (64 * 2 * 4), None),
        ("librispeech/conformer", 120 * 281_241 / (16 * 8 * 4), None),
        ("librispeech/transducer", 120 * 281_241 / (16 * 8 * 4), None),
        # VITS is not compared with PaddleSpeech.
        ("ljspeech/vits", 800_000, 256),
        # PaddleSpeech has no Vocos to compare with.
        ("ljspeech/vocoder", 1_000_000, 16),
    ],
)
def test_a_recipe_trains_alike_on_any_devices(name, steps, utterances):
    recipe = load_recipe(name)
    epochs = simulated_epochs(recipe)

    def loader(rank, devices):
        return StepLoader(epochs, RowsAsBatches(), rank, devices)

    alone, shared = loader(0, 1), [loader(rank, 8) for rank in range(8)]
    assert {len(part) for part in shared} == {len(alone)}
    parts = [step_after(part, 0).microbatches for part in shared]
    assert len({len(part) for part in parts}) == 1, "some devices idle"
    together = sorted((batch for part in parts for batch in part), key=lambda batch: batch.index)
    assert together == step_after(alone, 0).microbatches

    total = recipe.train.stop.steps(len(alone))
    assert total == pytest.approx(steps, rel=0.3)
    assert recipe.schedule.warmup.steps(len(alone)) < 0.4 * total
    if utterances:
        assert CORPORA[recipe.data.corpus][0] / len(alone) == pytest.approx(utterances, rel=0.1)
