"""Every model of the table fits a small batch. Each has its case in `cases/`."""

import paddle
import pytest

from paddlespeech_ckpt.models.table import MODELS
from tests.support import fitting

pytestmark = pytest.mark.learns


@pytest.mark.parametrize("name", MODELS)
def test_a_model_fits_a_small_batch(name, tmp_path):
    case = fitting.case_of(name)
    task, batch = fitting.prepare(tmp_path, fitting.recipe_of(name, tmp_path))
    assert task.recipe.model.name == name
    paddle.seed(0)
    network = task.build_model()
    network.eval()
    with paddle.no_grad(), pytest.raises(AssertionError):
        case.judge(task, network, batch)

    first, *_, last = fitting.fit(task, network, batch, case.STEPS, case.LEARNING_RATE)

    assert first.keys() == case.TERMS
    for term in case.TERMS:
        assert last[term] < first[term] - 0.1 * abs(first[term]), term
    with paddle.no_grad():
        case.judge(task, network, batch)


def test_each_side_of_a_gan_gains_on_an_opponent_that_stands_still(tmp_path):
    overrides = ["gan.warmup_steps=0", "gan.mel_weight=1e-6"]
    rows = fitting.short_rows(1)
    task, batch = fitting.prepare(tmp_path, fitting.recipe_of("vocos", tmp_path), rows, overrides)
    paddle.seed(0)
    generator = task.build_model()
    discriminator = task.auxiliary_networks()["discriminator"]

    def verdicts(samples):
        return [float(judge(samples)[-1].mean()) for judge in discriminator.judges]

    first, *_, last = fitting.fit(task, generator, batch, 30, 2e-2, trained=discriminator)
    assert 0 <= last["discriminator"] < first["discriminator"]
    exposed = verdicts(generator(batch["mel"]))
    assert sum(exposed) < sum(verdicts(batch["samples"]))

    first, *_, last = fitting.fit(task, generator, batch, 20, 1e-2)
    assert 0 <= last["adversarial"] < first["adversarial"]
    assert 0 <= last["feature"] < first["feature"]
    assert sum(verdicts(generator(batch["mel"]))) > sum(exposed)
