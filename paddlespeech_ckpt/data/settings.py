"""The keys under `data:` that every task has."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from ..audio.acoustics import Noise, Reverb
from ..config.rules import OnInitFrom, OnResume
from ..config.section import Duration, Interval
from ..errors import suggest
from ..text.normal_form import UnicodeForm
from ..text.normaliser import Step
from ..text.settings import TextKeys
from .column_names import Role, TimeUnit
from .corpora import CORPORA
from .probe import MAX_AUDIO_SECONDS
from .source_keys import NamedSources, TrainingSources


class DataSettings(TextKeys):
    """The keys that find and screen the data may change on resume: its content is compared."""

    corpus: Annotated[str | None, OnResume.APPLY] = None
    """A known corpus. Not used when `train` is given."""
    corpus_dir: Annotated[Path | None, OnResume.LOCAL] = None
    """The corpus's folder or tar archive (`--corpus`). Without it, the corpus is downloaded."""
    corpus_url: Annotated[str | None, OnResume.LOCAL] = None
    """A mirror of the corpus's archive. End it in `#sha256=HEX` to demand a checksum."""
    train: Annotated[TrainingSources, OnResume.LOCAL] = None
    """Your own training data: a path, a URL, or `[a, {source: b, weight: 2, language: es}]`."""
    dev: Annotated[NamedSources, OnResume.LOCAL] = None
    """A source, or sets: `{a: a.tsv, b: {source: b, language: es}}`. Default: 5% of `train`."""
    test: Annotated[NamedSources, OnResume.LOCAL] = None
    """Data to score once, at the end: a source, or named sets."""
    encoding: Annotated[str | None, OnResume.APPLY] = None
    """The encoding of listings without a byte order mark, such as `gbk`. Default: Unicode."""
    columns: Annotated[dict[Role, PositiveInt | str | None] | None, OnResume.APPLY] = None
    """Columns by name or by number from 1, as in `{text: 2, speaker: 3}`. Null ignores a role."""
    time_unit: Annotated[TimeUnit | None, OnResume.APPLY] = None
    """What a listing's start, end and duration count. Default: told from their names and values."""
    audio_dir: Annotated[Path | None, OnResume.LOCAL] = None
    """Where a listing's relative audio paths start. Default: its folder, or one nearby."""
    unicode_form: UnicodeForm = "NFC"
    """The normal form of texts. NFKC also flattens superscripts. A stored model keeps its own."""
    normalise: tuple[Step, ...] = ()
    """For training and scoring: `lower`, `numbers` (as words); remove `punctuation` or `tags`."""
    sample_rate: Annotated[int, OnInitFrom.WARN] = Field(16000, ge=4000, le=192_000)
    """The rate that all audio is resampled to."""
    batch_seconds: Annotated[PositiveFloat, OnResume.APPLY] = 60
    """Seconds of padded audio in one microbatch."""
    max_seconds: Annotated[float, OnResume.APPLY] = Field(60, gt=0, le=MAX_AUDIO_SECONDS)
    """Longer training utterances are dropped."""
    max_dropped: Annotated[float, OnResume.APPLY] = Field(0.05, ge=0, le=1)
    """The share of a split that may be dropped before training refuses to start or to go on."""
    noise: Annotated[Noise | None, OnResume.APPLY] = Noise()
    """Noise from your own recordings."""
    reverb: Annotated[Reverb | None, OnResume.APPLY] = Reverb()
    """Reverberation from your own impulse responses."""
    features: Annotated[Literal["auto", "cache", "on_the_fly"], OnResume.LOCAL] = "auto"
    """Where a listing's features come from. `auto` caches a set's if they take up to 20 GB."""
    read_timeout: Annotated[Duration, OnResume.LOCAL] = Interval(10, "minute")
    """How long a failed read is tried again, before the run saves and exits with code 75."""
    cache: Annotated[Path | None, OnResume.LOCAL] = None
    """For features and downloads. Default: `$PADDLESPEECH_CKPT_CACHE`, else in the user's cache."""
    workers: Annotated[PositiveInt | None, OnResume.LOCAL] = None
    """Processes that prepare the data and each rank's batches. Default: by cores and device."""

    @field_validator("corpus")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        if name is not None and name not in CORPORA:
            raise ValueError(f"for your own data set data.train. {suggest(name, CORPORA)[:-1]}")
        return name

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError:
            raise ValueError("name a text encoding, such as gbk, big5 or cp1252") from None
        return name

    @model_validator(mode="after")
    def _has_one_source(self) -> "DataSettings":
        if self.corpus_dir and (self.train or not self.corpus):
            raise ValueError("--corpus locates a known corpus, but this recipe reads data.train")
        return self
