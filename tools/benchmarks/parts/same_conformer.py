"""One Conformer and one batch on both sides. Each side's library is imported in its own process."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from paddlespeech_ckpt.errors import RunError
from paddlespeech_ckpt.models.conformer.settings import ConformerSettings
from paddlespeech_ckpt.process.environment import import_paddle
from paddlespeech_ckpt.training.optimizers.settings import AdamW

from .figures import seconds

Gradients = tuple[float, dict[str, np.ndarray]]  # a loss, and its gradients in Paddle's layout

_CANDIDATE_BATCHES = 9
_MATRIX_SIZE = 2048
_TOLERANCE = 1e-3


class Workload(NamedTuple):
    model: ConformerSettings
    optimizer: AdamW
    weights: dict[str, np.ndarray]
    batch: dict[str, np.ndarray]
    seconds: float  # of audio in the batch, without padding


class Ours:
    """The step that `train` takes, on a batch of middling length from the start of the run."""

    def __init__(self, recipe: str, overrides: Sequence[str], scratch: Path) -> None:
        import_paddle()
        from .assembled import assemble

        terms = ["loss", "ctc", "attention", "intermediate_ctc"]
        self._setup, built = assemble(recipe, overrides, scratch, terms)
        self._network, self._updater = built.model, built.updater
        steps = [self._updater.read_batch() for _ in range(_CANDIDATE_BATCHES)]
        self._updater.close()
        steps.sort(key=lambda step: step.microbatches[0].batch["features"].shape[1])
        self._step = steps[len(steps) // 2]
        batch = self._step.microbatches[0].batch
        self._batch = {name: a for name, a in batch.items() if isinstance(a, np.ndarray)}
        # Some layers start at zero, which would hide the layers before them from the comparison.
        rng = np.random.default_rng(0)
        for weight in self._network.parameters():
            weight.set_value(weight.numpy() + 0.02 * rng.standard_normal(weight.shape, "float32"))

    def workload(self) -> Workload:
        recipe = self._setup.task.recipe
        model, optimizer = recipe.section("model", ConformerSettings), recipe.optimizer
        assert isinstance(optimizer, AdamW)
        weights = {name: weight.numpy() for name, weight in self._network.named_parameters()}
        return Workload(model, optimizer, weights, self._batch, self._step.seconds)

    def gradients_without_dropout(self) -> Gradients:
        import paddle

        dropouts = [d for d in self._network.sublayers() if isinstance(d, paddle.nn.Dropout)]
        for dropout in dropouts:
            dropout.eval()
        batch = {name: paddle.to_tensor(array) for name, array in self._batch.items()}
        loss = self._setup.task.loss(self._network, batch)["loss"]
        loss.backward()
        self._network.train()
        return loss.item(), {name: p.grad.numpy() for name, p in self._network.named_parameters()}

    def train(self, steps: int) -> None:
        for _ in range(steps):
            self._updater.update_core(self._step)
            self._updater.state.iteration += 1

    def count_operators(self) -> int:
        """The kernels that a step calls, with those that only change a shape."""
        from paddle.profiler import Profiler, ProfilerTarget

        with Profiler(targets=[ProfilerTarget.CPU], on_trace_ready=lambda _: None) as profiler:
            self.train(1)
        events = list(profiler.profiler_result.get_data().values())
        for event in events:
            events += event.children_node
        return sum(event.name.endswith((" compute", " kernel launch")) for event in events)

    def matrix_product_rate(self) -> float:
        import paddle

        return _matrix_product_rate(paddle.ones)


class Theirs:
    def __init__(self, work: Workload, is_compiled: bool) -> None:
        import torch

        from .torch_conformer import Conformer

        self._batch = {name: torch.tensor(array) for name, array in work.batch.items()}
        features, tokens = work.batch["features"].shape[2], len(work.weights["output.bias"])
        self._network = network = Conformer(work.model, features, tokens)
        weights = network.swap_layout(work.weights)
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        settings, self._clip_norm = work.optimizer, work.optimizer.clip_norm or np.inf
        groups = [
            {"params": [p for p in network.parameters() if p.ndim > 1]},
            {"params": [p for p in network.parameters() if p.ndim == 1], "weight_decay": 0},
        ]
        self._optimizer = torch.optim.AdamW(
            groups, 1e-5, settings.betas, settings.epsilon, settings.weight_decay, fused=True
        )
        if is_compiled:
            # The compiler's own random numbers are so slow on a CPU that it would lose to eager.
            for block in (*network.blocks, *network.decoder.blocks):
                block.compile(dynamic=False, options={"fallback_random": True})

    def gradients_without_dropout(self) -> Gradients:
        loss = self._network.eval()(self._batch)
        loss.backward()
        gradients = {name: p.grad.numpy() for name, p in self._network.named_parameters()}
        self._network.train().zero_grad()
        return loss.item(), self._network.swap_layout(gradients)

    def count_operations(self) -> int:
        """Multiplications and additions in a step's products. Backward takes twice the forward."""
        from torch.nn.attention import SDPBackend, sdpa_kernel
        from torch.utils.flop_counter import FlopCounterMode

        with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
            self._network(self._batch)
        return 3 * counter.get_total_flops()

    def count_operators(self) -> int:
        """Those that a step dispatches, with views. One over a list of tensors counts once."""
        from torch.utils._python_dispatch import TorchDispatchMode

        called = []

        class Noting(TorchDispatchMode):
            def __torch_dispatch__(
                self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
            ) -> Any:
                called.append(operator)
                return operator(*args, **(kwargs or {}))

        with Noting():
            self.train(1)
        return sum(str(operator) != "aten.detach.default" for operator in called)

    def train(self, steps: int) -> None:
        from torch.nn.utils import clip_grad_norm_

        for _ in range(steps):
            self._network(self._batch).backward()
            clip_grad_norm_(self._network.parameters(), self._clip_norm, foreach=True)
            self._optimizer.step()
            self._optimizer.zero_grad()

    def matrix_product_rate(self) -> float:
        import torch

        return _matrix_product_rate(torch.ones)


def _matrix_product_rate(ones: Callable[[list[int]], Any]) -> float:
    """Operations a second in the better of two large products."""
    matrix = ones([_MATRIX_SIZE] * 2)
    return 2 * _MATRIX_SIZE**3 / min(seconds(lambda: matrix @ matrix) for _ in range(2))


def largest_difference(ours: Gradients, theirs: Gradients) -> float:
    """The largest relative difference in the loss or in one tensor's gradient.

    Raises a `RunError` if it is more than rounding.
    """
    # The bias of an attention's keys changes nothing, so its gradient is only rounding noise.
    floor = 1e-3 * np.median([np.linalg.norm(gradient) for gradient in theirs[1].values()])
    differences = {"the loss": abs(ours[0] / theirs[0] - 1)}
    for name, expected in theirs[1].items():
        size = np.linalg.norm(expected) + floor
        differences[name] = float(np.linalg.norm(ours[1][name] - expected) / size)
    for name, difference in differences.items():
        if not difference < _TOLERANCE:
            raise RunError(f"the two networks are not the same: {name} is {difference:.2g} off.")
    return max(differences.values())
