"""Which key of a recipe helps against each cause of a slow run."""

import math
from dataclasses import dataclass

from ..data.features import SplitFeatures
from ..process.cores import cores, local_ranks
from ..process.environment import world_size
from ..schema import Recipe
from ..training.speed.advice import Cures
from .preparation import batching_of
from .validation import Validation


@dataclass
class RecipeCures(Cures):
    recipe: Recipe
    train: SplitFeatures

    def data(self) -> str:
        own_cores = max(1, cores() // local_ranks())
        if (self.recipe.data.workers or 1) < own_cores:
            workers = f"Set data.workers to each rank's {own_cores} cores, or give it more cores."
        else:
            workers = f"Give each rank more than its {own_cores} core(s), and raise data.workers."
        if self.train.has_shards:
            return f"{workers} If the cores are idle, move the shards to a faster store."
        if self.train.is_cached:
            return f"{workers} If the cores are idle, put data.cache on a faster disk."
        data = self.recipe.data
        if any(section and section.folder for section in (data.noise, data.reverb)):
            return f"{workers} Or lower data.noise.share and data.reverb.share."
        return f"{workers} Or set data.features to cache, if the disk has room."

    def saves(self) -> str:
        return (
            f"Raise checkpoint.every from {self.recipe.checkpoint.every}. Or put --out on a faster "
            "disk, and name the slow one in checkpoint.mirror."
        )

    def uneven_ranks(self) -> str:
        size = world_size()
        microbatches = batching_of(self.recipe).microbatches
        return f"Set train.microbatches to {math.ceil(microbatches / size) * size}."

    def padding(self) -> str:
        batching = batching_of(self.recipe)
        cure = (
            f"Set data.batch_seconds to {batching.batch_seconds / 2:g} and train.microbatches to "
            f"{batching.microbatches * 2}, so that a batch holds more similar lengths."
        )
        if self.recipe.has_own_task:
            cure += " If example() changes the lengths, tell them in batched_seconds()."
        return cure

    def extension(self, name: str) -> str:
        if name == Validation.name:
            every = self.recipe.train.validate_every
            return f"Raise train.validate_every from {every}, or name less in data.dev."
        return super().extension(name)

    def small_steps(self) -> str:
        return "Raise data.batch_seconds or train.microbatches, so that fewer steps are needed."
