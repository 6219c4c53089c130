"""A finding in words: what is slow, and what to change."""

from .rules import Cause, Finding


class Cures:
    """What helps in a script. A recipe's run has a subclass, which names keys."""

    def data(self) -> str:
        return "Raise the DataLoader's num_workers, or make the dataset's work cheaper."

    def saves(self) -> str:
        return "Give the Snapshot a rarer trigger, or the Trainer an out on a faster disk."

    def uneven_ranks(self) -> str:
        return "Give every rank as many."

    def padding(self) -> str:
        return "Put utterances of like length into each batch."

    def extension(self, name: str) -> str:
        return "Give it a rarer trigger."

    def small_steps(self) -> str:
        return "Raise the batch size."


def advise(finding: Finding, cures: Cures) -> str:
    """A clause in lower case that names the cause, and then the cure's sentences."""
    share = f"{finding.share:.0%} of the time"
    rank = f"rank {finding.rank}"
    match finding.cause:
        case Cause.DATA:
            where = "" if finding.rank is None else f", most of all on {rank}"
            return f"training waits for data {share}{where}. {cures.data()}"
        case Cause.SAVES:
            return f"training waits for saves {share}. {cures.saves()}"
        case Cause.SLOW_RANK:
            return (
                f"training waits for {rank}, which computes {finding.ratio:.1f} times as long as "
                "the others. Look for other programs on its cores or its device, and run "
                "'paddlespeech-ckpt doctor' on its node."
            )
        case Cause.UNEVEN_RANKS:
            return f"{rank} has more microbatches than others, which idle. {cures.uneven_ranks()}"
        case Cause.PADDING:
            return f"padding takes about {share}. {cures.padding()}"
        case Cause.EXTENSION:
            name = finding.extension
            return f"the extension '{name}' takes {share}. {cures.extension(name)}"
        case Cause.SMALL_STEPS:
            return (
                f"summing gradients and the optimizer take {share}, however little a step holds. "
                f"{cures.small_steps()}"
            )
