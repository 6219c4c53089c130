"""Proves at start-up that this device sums a gradient over the ranks and applies it.

Paddle runs a kernel that a device lacks on the CPU, where a result can get lost without an error.
A run would then train on zeros, or each rank on its own, and still end well.
"""

import numpy as np
import paddle
from numpy.typing import ArrayLike

from ...devices import device
from ...distributed import ownership, ranks
from ...errors import RunError
from ...process.environment import rank, world_size
from ..optimizers.settings import OptimizerSettings
from ..optimizers.state import mark_as_table
from .gradients import Summing
from .sharding import gradients_for

_SIGNS = np.array([[1, 1], [-1, 1]], np.float32)
_NORM_OF_SIGNS = 2.0
_RATE = 0.5
_TOLERANCE = 1e-2
_MUONS_STEP = 0.2216  # 0.2, times the singular value that its iteration ends with


def prove_step(settings: OptimizerSettings, precision: str, summing: Summing) -> None:
    """Raises `RunError` if a step with known numbers gives a wrong result."""
    # Muon leaves a table to AdamW, so it has two updates to prove.
    _try_step(settings, precision, summing, is_table=True, distance=_RATE)
    if settings.name == "muon":
        _try_step(settings, precision, summing, is_table=False, distance=_RATE * _MUONS_STEP)


def _try_step(
    settings: OptimizerSettings, precision: str, summing: Summing, is_table: bool, distance: float
) -> None:
    """Train four weights for one step, as a recipe does.

    Rank r gives them the gradient 2 * (r + 1) * signs, in two halves. The sum is clipped to the
    signs themselves, so that an optimizer moves the weights from 0 to -distance * signs. The
    loss uses them transposed, so that a gradient in the wrong order shows.
    """
    current = device.current()
    name = paddle.utils.unique_name.generate("proof_of_step")  # The models' names stay the same.
    zeros = paddle.ParamAttr(name, paddle.nn.initializer.Constant(0))
    weights = paddle.create_parameter(_SIGNS.shape, "float32", attr=zeros)
    if is_table:
        mark_as_table(weights)
    # The decay chooses the kernel, and does nothing to zeros. Other keys would change the step.
    plain = type(settings)(name=settings.name, weight_decay=settings.weight_decay)
    optimizer = plain.build([weights], current.has_fused_adam())
    gradients = gradients_for({"proof": [weights]}, {"proof": optimizer}, precision, summing)

    gradients.begin_step(["proof"])
    for is_last in (False, True):
        with current.autocast(precision):
            loss = (weights.t() * current.upload(_SIGNS.T.copy())).sum()
        gradients.add(loss, rank() + 1, is_last)
    totals = gradients.finish([paddle.ones([])])
    is_owner = ownership.is_updated_here(weights)
    signs = np.sign(weights.grad.numpy()) if is_owner else _SIGNS
    gradients.clip(totals, _NORM_OF_SIGNS)
    clipped = weights.grad.numpy() if is_owner else _SIGNS
    gradients.apply(_RATE)

    size = world_size()
    results: dict[str, tuple[ArrayLike, ArrayLike]] = {
        "the sum of the losses": (totals.losses[0], size),
        "the norm of the gradient": (totals.norms["proof"], size * (size + 1) * _NORM_OF_SIGNS),
        "the sign of the gradient": (signs, _SIGNS),  # Clipping could undo a wrong order.
        "the clipped gradient": (clipped, _SIGNS),
        "the change of the weights": (weights.numpy(), -distance * _SIGNS),
    }

    def check() -> None:
        for name, (found, expected) in results.items():
            if not np.allclose(found, expected, rtol=_TOLERANCE):
                raise RunError(
                    f"{current} fails a trial step with known numbers: {name} is "
                    f"{np.ravel(found)}, not {np.ravel(expected)}. It would train wrongly. Unset "
                    "any FLAGS_ variables of your own, install versions of Paddle, the device's "
                    "plug-in and its driver that belong together, or set train.device to cpu."
                )

    ranks.each(check)
