"""Muon against `torch.optim.Muon`."""

import numpy as np
import pytest

from paddlespeech_ckpt.training.optimizers.settings import Muon
from tests.training.test_muon import DECAY, RATE, trained, weights_and_gradients

pytestmark = pytest.mark.pretrained
torch = pytest.importorskip("torch")


@pytest.mark.parametrize(("in_float32", "tolerance"), [(True, 1e-4), (False, 3e-2)])
def test_the_weights_change_as_in_pytorch(in_float32, tolerance, monkeypatch):
    """PyTorch iterates in bfloat16, whose rounding is the only difference."""
    if in_float32:
        monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    arrays = weights_and_gradients([(96, 192), (192, 96), (96, 192), (64, 64)])
    for array, ours in zip(arrays, trained(Muon, arrays), strict=True):
        theirs = torch.nn.Parameter(torch.tensor(array[0]))
        optimizer = torch.optim.Muon([theirs], RATE, DECAY, adjust_lr_fn="match_rms_adamw")
        for gradient in array[1:]:
            theirs.grad = torch.tensor(gradient)
            optimizer.step()
        theirs = theirs.detach().numpy()
        gap = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs - array[0])
        print(f"{gap:.1e}")
        assert gap < tolerance
