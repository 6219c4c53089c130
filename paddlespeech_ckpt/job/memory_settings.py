"""How a recipe's step uses the device's memory, and which key saves most of it."""

from ..devices import device
from ..process.environment import world_size
from ..schema import Recipe
from ..training.step.gradients import Summing
from ..training.step.splitting import Splitting


def summing_of(recipe: Recipe) -> Summing:
    """How the ranks sum their gradients."""
    # Gloo, which CPUs use, blocks the backward pass, and aborts in it if a peer is lost.
    if world_size() == 1 or not device.current().is_accelerator:
        return Summing.AFTERWARDS
    if recipe.train.shard:
        return Summing.SHARDED
    # Recomputing visits a parameter in a backward pass of its own. A user's task may do so too.
    if recipe.train.recompute or recipe.has_own_task:
        return Summing.AFTERWARDS
    return Summing.OVERLAPPED


def splitting_of(recipe: Recipe) -> Splitting:
    train = recipe.train
    circumstances = (
        device.current().total_memory(),
        world_size() if train.shard else 1,
        recipe.data.batch_seconds,
        train.precision,
        train.recompute,
    )
    return Splitting(repr(circumstances), cure_for_activations(recipe), cure_for_state(recipe))


def cure_for_activations(recipe: Recipe) -> str:
    """What helps most if the model and its state fit, but one utterance does not."""
    train = recipe.train
    shorter = "Leave out such utterances with a lower data.max_seconds"
    if getattr(recipe.data, "joined_share", 0):
        shorter = "Give up the windows of 30 s with data.joined_share: 0"
    if not train.recompute:
        return f"Set train.recompute to true. {shorter} if that is not enough."
    if train.precision == "fp32" and device.current().is_accelerator:
        return f"Set train.precision to bf16 or fp16. {shorter} if that is not enough."
    return f"{shorter}, or make room. {cure_for_state(recipe)}"


def cure_for_state(recipe: Recipe) -> str:
    """What helps most if the gradients and the optimizer's state do not fit."""
    train = recipe.train
    if train.lora:
        return "Lower train.lora.rank, or take a smaller model."
    fewer = "train fewer weights, with train.lora or train.freeze"
    if world_size() == 1:
        return f"Either {fewer}, or set train.shard to true and use several devices."
    if not train.shard:
        return f"Set train.shard to true, or {fewer}."
    return f"Use more devices, or {fewer}."
