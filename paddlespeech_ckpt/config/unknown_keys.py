"""What to tell a user who wrote a key that does not exist."""

from collections.abc import Iterable

from ..errors import suggest

# Our keys, with the names that other toolkits have for them. Spelling would not find these.
_OTHER_NAMES = {
    "optimizer.lr": ("lr", "learning_rate"),
    "train.stop": ("epochs", "max_epoch", "max_epochs", "n_epoch", "num_epochs", "max_steps"),
    "data.batch_seconds": ("batch_size",),
    "train.microbatches": ("accum_grad", "gradient_accumulation_steps"),
    "optimizer.clip_norm": ("grad_clip", "global_grad_clip", "max_grad_norm"),
    "schedule.warmup": ("warmup_steps",),
}


def describe_unknown_key(name: str, choices: Iterable[str]) -> str:
    """The problem and its cure, given the keys that the section does have."""
    for key, other_names in _OTHER_NAMES.items():
        if name in other_names:
            return f"unknown key. Did you mean '{key}'?"
    return f"unknown key. {suggest(name, choices)}"
