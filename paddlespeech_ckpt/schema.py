"""A recipe's keys, but for those that belong to its task, optimizer and schedule."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    SerializeAsAny,
)

from .checkpoint.direction import direction_of
from .checkpoint.retention import Retention
from .checkpoint.tree import transform
from .config.document import Document, flatten
from .config.rules import OnResume
from .config.section import Count, Duration, Interval, Period, Section
from .data.settings import DataSettings
from .errors import InputError
from .files import path_as_text
from .redaction import without_credentials
from .storage import is_url
from .training.optimizers.schedules import Schedule
from .training.optimizers.settings import OptimizerSettings

SectionType = TypeVar("SectionType", bound=Section)


class LoraSettings(Section):
    rank: PositiveInt = 8
    """The rank of each update."""
    alpha: PositiveFloat | None = None
    """An update is scaled by `alpha / rank`. Default: twice the rank."""
    layers: tuple[str, ...] = Field(("*",), min_length=1)
    """Which linear layers get an update, as patterns such as `["*.query", "*.value"]`."""
    full: tuple[str, ...] = ()
    """Layers that are trained in full beside the updates, as patterns such as `[predictor]`."""


class TrainSettings(Section):
    stop: Period = Interval(30, "epoch")
    """How long to train, over all restarts. For a cosine schedule, a time is turned into steps."""
    microbatches: PositiveInt | None = None
    """Microbatches in a step, over all ranks together. Default: the ranks at first start."""
    freeze: Annotated[tuple[str, ...], OnResume.REFUSE] = ()
    """Layers that keep their weights, as patterns such as `[subsampling, "blocks.[0-3]"]`."""
    lora: Annotated[LoraSettings | None, OnResume.REFUSE] = None
    """Freeze the model and train low-rank updates (LoRA), such as `{rank: 8}`."""
    recompute: bool = False
    """Compute each block again in the backward pass, which saves memory and costs time."""
    shard: bool = False
    """Accelerators share gradients, optimizer state and the moving average among the ranks."""
    score_untuned: tuple[Literal["dev", "test"], ...] = ("dev", "test")
    """The sets on which a pretrained model is scored before the first step."""
    precision: Literal["fp32", "fp16", "bf16"] = "fp32"
    """Mixed precision on an accelerator, in evaluation too. A CPU computes in fp32 in any case."""
    device: Annotated[str, OnResume.LOCAL] = "auto"
    """`auto`, `cpu`, `gpu`, `xpu`, or a plug-in that Paddle has loaded, such as `npu`."""
    deterministic: bool = False
    """Ask a GPU for kernels that give the same bits every time, at some cost in speed."""
    log_every: Period = Interval(10, "step")
    """How often averages are logged."""
    tensorboard: bool = False
    """Also write TensorBoard's files. It needs the extra `tensorboard`."""
    validate_every: Period = Interval(1, "epoch")
    """How often the dev set is scored. The last step always is."""
    patience: PositiveInt | None = None
    """Stop early after this many validations without a new best `checkpoint.metric`."""
    ema: float | None = Field(None, ge=0, lt=1)
    """Decay of a moving average of the weights, which is then what is validated and shipped."""
    max_skipped: PositiveInt = 20
    """Non-finite steps in a row at which the run fails."""
    max_loss_ratio: float | None = Field(10, gt=1)
    """A loss of so many times the usual level counts as an explosion; `null` turns that off."""
    max_rollbacks: NonNegativeInt = 0
    """How often a run that diverges goes back to its last healthy checkpoint by itself."""
    rollback_factor: float = Field(0.5, gt=0, le=1)
    """What each rollback multiplies the learning rate by."""
    time_limit: Annotated[Duration | None, OnResume.LOCAL] = None
    """Save and exit with code 75 before this process has run for so long."""
    hang_timeout: Duration | None = Interval(30, "minute")
    """Print all stacks and fail when no step or dev batch ends for so long."""
    startup_timeout: Duration = Interval(10, "minute")
    """How long a rank waits for the others at the start."""


def _url_or_path(value: Path | str | None) -> Path | str | None:
    if not isinstance(value, str) or is_url(value):
        return value
    if not value.strip() or re.match(r"\w+:", value):  # such as s3:/bucket
        raise ValueError("write a URL such as s3://bucket/runs/first, or a folder")
    return Path(value)


class CheckpointSettings(Section):
    every: Period = Interval(1, "epoch")
    """How often to save. The last step, a new best and a milestone are saved in any case."""
    max_unsaved: Duration | None = Interval(15, "minute")
    """Also save after so much time without a save, unless `every` is a time itself."""
    keep_latest: int = Field(3, ge=-1)
    """Newest checkpoints to keep; -1 keeps all."""
    keep_best: int = Field(3, ge=-1)
    """Best checkpoints to keep; -1 keeps all that were validated."""
    keep_every: Count | None = None
    """Milestones to keep for good, such as `10 epochs`."""
    metric: str | None = None
    """What ranks the checkpoints. Default: the task's, `dev/wer` for ASR."""
    mode: Literal["min", "max"] | None = None
    """Whether a lower or a higher metric is better. The usual names of metrics need none."""
    on_error: bool = False
    """Also save when a step fails. An error between two steps is saved in any case."""
    pdz: bool = False
    """Also write `snapshot_iter_N.pdz` for PaddleSpeech's scripts."""
    mirror: Annotated[str | Path | None, AfterValidator(_url_or_path), OnResume.LOCAL] = None
    """A URL or a folder that gets a copy of the run. An empty `--out` resumes from it."""
    mirror_timeout: Annotated[Duration, OnResume.LOCAL] = Interval(90, "second")
    """How long a run that is ending waits for a mirror that makes no progress."""

    def retention(self) -> Retention:
        every = self.keep_every
        milestone = (int(every.count), every.unit) if every and every.count else None
        mode = self.mode or direction_of(self.metric or "") or "min"  # `train` insists on one.
        return Retention(self.keep_latest, self.keep_best, self.metric, mode, milestone)


class Recipe(Section):
    """Each task has a subclass, with its own `data`, `model` and further sections."""

    task: str = "asr"
    """`asr`, `tts`, `vocoder`, or your own as `my_package.module:MyTask`."""
    seed: Annotated[NonNegativeInt, OnResume.REFUSE] = 0
    """Decides the first weights, the batches, augmentation and dropout."""
    data: Annotated[SerializeAsAny[DataSettings], OnResume.REFUSE]
    model: Annotated[SerializeAsAny[Section], OnResume.REFUSE]
    optimizer: SerializeAsAny[OptimizerSettings]
    schedule: SerializeAsAny[Schedule]
    train: TrainSettings = TrainSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()

    _document: Document = PrivateAttr()

    @property
    def document(self) -> Document:
        """The files and flags that the recipe was read from."""
        return self._document

    @property
    def metric(self) -> str:
        """`checkpoint.metric`, which reading a recipe fills in with the task's default."""
        return self.checkpoint.metric or ""

    @property
    def has_own_task(self) -> bool:
        """Whether `task` names a class of the user's, whose code may do anything."""
        return ":" in self.task

    def __eq__(self, other: object) -> bool:
        """Recipes with equal values are equal, wherever they were read from."""
        return isinstance(other, Recipe) and dict(self) == dict(other)

    def __hash__(self) -> int:
        return hash(self.as_yaml())

    def section(self, name: str, kind: type[SectionType]) -> SectionType:
        """A section whose class depends on the model, with the type that the caller needs."""
        section = getattr(self, name)
        assert isinstance(section, kind), f"{name} is not a {kind.__name__}"
        return section

    def error(self, key: str, problem: str) -> InputError:
        """An error about a dotted key, which names the file and the line that set it."""
        return self._document.error(key, problem)

    def is_set_by_user(self, key: str) -> bool:
        """Whether a dotted key comes from the user's file or flags, and not from a stored copy."""
        layers = (layer for layer in self._document.layers if not layer.builtin)
        return any(key in dict(flatten(layer.values)) for layer in layers)

    def as_dict(self) -> dict[str, Any]:
        """The recipe as it is stored and shown: plain values, and URLs without credentials."""
        values = json.loads(json.dumps(self.model_dump(), default=path_as_text))
        return transform(values, lambda v: without_credentials(v) if is_url(v) else v)

    def as_yaml(self) -> str:
        return yaml.dump(self.as_dict(), Dumper=_Dumper, sort_keys=False, allow_unicode=True)

    def with_values(self, section: str, **values: Any) -> "Recipe":
        return self.model_copy(update={section: getattr(self, section).model_copy(update=values)})


class _Dumper(yaml.SafeDumper):
    def represent_list(self, data: Any) -> yaml.SequenceNode:
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)


_Dumper.add_representer(list, _Dumper.represent_list)
