"""One tar shard: writes it from a listing's utterances, or finds the utterances in it.

As in WebDataset and WeNet, a sample's files follow each other and share a name, such as
`0001.flac`, `0001.txt` and `0001.json`. The texts may also be in a listing: see `layouts`.
"""

import dataclasses
import io
import itertools
import json
import os
import tarfile
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from ...audio.io import SUFFIXES, NoSuchChannelError
from ...errors import InputError, abridge
from ...storage import Location
from ..column_names import EXTRA
from ..corpora.archives import LimitedTarInfo
from ..extra import PHONE_COLUMNS
from ..probe import PROBLEMS, Decoded, decode_and_judge
from ..screening import Dropped, Split, locate
from ..sources.columns import roles_among
from ..sources.rows import RowReader, other_columns
from ..sources.rules import Rules
from ..utterance import Packed, Utterance
from .finding import Tar
from .layouts import Entry, entries_of
from .reading import as_file, digest_of

_UNCOMPRESSED = (".wav", ".wave", ".sph", ".nist", ".aif", ".aiff", ".au", ".w64", ".rf64")
_KEPT_FIELDS = ("id", "text", "speaker", "language")
_KEPT_ROLES = (*_KEPT_FIELDS, *PHONE_COLUMNS)
_TEXT_SUFFIXES = (".txt", ".text", ".transcript", ".lab", ".label")
_COMPRESSED_MARKS = (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_READ_AHEAD_BYTES = 16 << 20
_LARGEST_AUDIO = 1 << 30  # holds an hour of stereo at 48 kHz and 24 bits
_LARGEST_TEXT = 16 << 20
_ROUNDING_SECONDS = 0.5  # by which a listed duration may be shorter than its whole file
_PART_OF_A_FILE = "part of a file: a shard's files are read whole, so pack the original manifest"


class _Member(NamedTuple):
    name: str
    offset: int
    content: bytes  # empty if it is of no use, or too large
    is_too_large: bool = False

    @property
    def suffix(self) -> str:
        return _suffix_of(self.name)


def write_tar(shard: Location, listed: Sequence[Utterance]) -> Split:
    """Write the usable ones of `listed` into `shard`. Returns them as they lie there."""
    split = Split(str(shard))
    stem = Path(str(shard)).stem
    with tempfile.NamedTemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w", format=tarfile.USTAR_FORMAT) as tar:
            for number, utterance in enumerate(listed):
                if not locate(utterance):
                    decoded: Decoded | str = "missing audio"
                else:
                    decoded = _decode(utterance)
                if isinstance(decoded, str):
                    split.dropped.append(Dropped(utterance, f"{decoded}: {utterance.audio}"))
                    continue
                key = f"{stem}-{number:06d}"
                suffix, content, channels = _encode(utterance, decoded)
                audio = _add(tar, key + suffix, content)
                _add(tar, f"{key}.json", json.dumps(utterance.to_json(_KEPT_FIELDS)).encode())
                _add(tar, f"{key}.txt", utterance.text.encode())
                decoded = decoded._replace(channels=channels)
                split.utterances.append(_in_shard(utterance, shard, audio, decoded))
        file.flush()
        shard.upload(Path(file.name))
    return split


def scan_tar(tar: Tar, rules: Rules) -> Split:
    """Return the utterances in an existing shard. Each is decoded, to measure and to check it."""
    shard = tar.shard
    if shard.read(0, 8).startswith(_COMPRESSED_MARKS):
        raise InputError(
            f"{shard} is compressed, so it cannot be read from the middle. Decompress it to a "
            "plain .tar file; its audio is compressed already."
        )
    split = Split(str(shard))
    faults: list[str] = []
    suffixes: set[str] = set()
    entries = entries_of(shard, tar.listing, rules.encoding) if tar.listing else []
    unseen = defaultdict(list)
    for entry in entries:
        unseen[entry.key].append(entry)
    for key, members in _samples(_members(shard, faults)):
        suffixes.update(member.suffix or "none" for member in members)
        # As in NeMo, a sample that the listing leaves out is not used.
        for listed in unseen.pop(key, []) if tar.listing else [None]:
            found = _read_sample(shard, key, members, listed, rules)
            if isinstance(found, Dropped):
                split.dropped.append(found)
            else:
                split.utterances.append(found)
    for entry in itertools.chain.from_iterable(unseen.values()):
        if not entry.may_be_elsewhere:
            reason = _PART_OF_A_FILE if entry.start else "missing audio"
            split.dropped.append(Dropped(_bare(shard, entry.key), reason))
    split.dropped += [Dropped(_bare(shard, "its end"), f"damaged shard: {f}") for f in faults]
    if suffixes and not faults and suffixes.isdisjoint(SUFFIXES):
        raise InputError(_explain_layout(shard, "audio", suffixes))
    if not any(utterance.text for utterance in split.utterances):
        error = _explain_layout(shard, "a text", suffixes)
        if tar.listing:
            error = f"{tar.listing.file}: no row has a text. Name a manifest with texts."
        split.utterances = [dataclasses.replace(u, textless_error=error) for u in split.utterances]
    return split


def _explain_layout(shard: Location, lacking: str, suffixes: set[str]) -> str:
    return (
        f"{shard}: no sample has {lacking}. Its files have the suffixes "
        f"{abridge(sorted(suffixes))}. Expected are audio files, such as KEY.wav or KEY.flac, each "
        f"with its text in one of {', '.join(_TEXT_SUFFIXES)} or .json, or the manifests of NeMo "
        "or Lhotse beside the shards. Rename the files, or set data.columns.text to the JSON's key."
    )


def _bare(shard: Location, key: str) -> Utterance:
    return Utterance(key, str(shard), "", source=str(shard))


def _read_sample(
    shard: Location, key: str, members: list[_Member], entry: Entry | None, rules: Rules
) -> Utterance | Dropped:
    """Return one sample as an utterance. `entry` describes it if the shard has a listing."""
    utterance = _bare(shard, key)
    too_large = [member.name for member in members if member.is_too_large]
    if too_large:
        limits = f"{_LARGEST_AUDIO >> 30} GiB of audio, or {_LARGEST_TEXT >> 20} MiB of text"
        return Dropped(utterance, f"too large: {too_large[0]} is over the limit of {limits}")
    try:
        row = _kept_roles(entry.row, rules) if entry else _read_description(members, rules)
    except (ValueError, RecursionError):
        return Dropped(utterance, "unreadable text")
    described = RowReader(Path())({"id": key} | row | {"audio": key}, 0)
    utterance = dataclasses.replace(described, audio=utterance.audio, source=utterance.source)
    audio = next((member for member in members if member.suffix in SUFFIXES), None)
    if not audio:
        return Dropped(utterance, "missing audio")
    with as_file(audio.content, audio.suffix) as path:
        decoded = _decode(dataclasses.replace(utterance, audio=path))
    if isinstance(decoded, str):
        return Dropped(utterance, decoded)
    utterance = _in_shard(utterance, shard, audio, decoded)
    if entry and (entry.start or 0 < entry.seconds < utterance.seconds - _ROUNDING_SECONDS):
        return Dropped(utterance, _PART_OF_A_FILE)
    return utterance


def _decode(utterance: Utterance) -> Decoded | str:
    """Return the audio, or why it cannot be used."""
    try:
        decoded = decode_and_judge(utterance)
    except NoSuchChannelError:
        return "no such channel"
    except InputError:
        return "unreadable audio"
    return PROBLEMS[decoded.problem] or decoded


def _encode(utterance: Utterance, decoded: Decoded) -> tuple[str, bytes, int]:
    """Return a suffix, a file's bytes and its channels. A whole compressed file is kept as is."""
    suffix = Path(utterance.audio).suffix.lower()
    is_whole = utterance.start is None and utterance.channel is None
    if is_whole and suffix in SUFFIXES and suffix not in _UNCOMPRESSED:
        return suffix, Path(utterance.audio).read_bytes(), decoded.channels
    steps = decoded.samples.astype(np.float64) * 2**15
    subtype = "PCM_16" if (steps == steps.round()).all() else "PCM_24"
    # Integers are written as they are, while libsndfile would scale floats by its own rule.
    whole = (steps * 2**8).round().clip(-(2**23), 2**23 - 1).astype(np.int32) << 8
    flac = io.BytesIO()
    soundfile.write(flac, whole, decoded.rate, subtype, format="FLAC")
    return ".flac", flac.getvalue(), 1


def _add(tar: tarfile.TarFile, name: str, content: bytes) -> _Member:
    header = tarfile.TarInfo(name)
    header.size = len(content)
    member = _Member(name, tar.offset + tarfile.BLOCKSIZE, content)
    tar.addfile(header, io.BytesIO(content))
    return member


def _in_shard(utterance: Utterance, shard: Location, audio: _Member, decoded: Decoded) -> Utterance:
    return dataclasses.replace(
        utterance,
        duration=len(decoded.samples) / decoded.rate,
        rate=decoded.rate,
        channels=decoded.channels,
        digest=digest_of(audio.content),
        packed=Packed(shard, audio.offset, len(audio.content), audio.suffix),
    )


def _members(shard: Location, faults: list[str]) -> Iterator[_Member]:
    """Yield the plain files. If the shard ends too early, the cause is added to `faults`."""
    with shard.open(_READ_AHEAD_BYTES) as file:
        try:
            # Without `ignore_zeros`, a damaged header would be taken for the end.
            with tarfile.open(
                fileobj=file, mode="r:", ignore_zeros=True, tarinfo=LimitedTarInfo
            ) as tar:
                for member in tar:
                    is_hidden = os.path.basename(member.name).startswith(".")
                    if member.isfile() and not is_hidden:
                        yield _read_member(tar, member)
        except (tarfile.TarError, RecursionError) as error:
            faults.append(str(error))


def _read_member(tar: tarfile.TarFile, header: tarfile.TarInfo) -> _Member:
    member = _Member(header.name, header.offset_data, b"")
    if member.suffix not in (*SUFFIXES, *_TEXT_SUFFIXES, ".json"):
        return member
    if header.size > (_LARGEST_AUDIO if member.suffix in SUFFIXES else _LARGEST_TEXT):
        return member._replace(is_too_large=True)
    file = tar.extractfile(header)
    assert file
    return member._replace(content=file.read())


def _suffix_of(name: str) -> str:
    """`KEY.wav.data` is a WAV file."""
    stem, suffix = os.path.splitext(name.lower())
    if suffix == ".data" and stem.endswith(SUFFIXES):
        return os.path.splitext(stem)[1]
    return suffix


def _samples(members: Iterable[_Member]) -> Iterator[tuple[str, list[_Member]]]:
    """WebDataset's key ends at a name's first dot. WeNet's may hold dots, and ends at the last."""

    def up_to_first_dot(member: _Member) -> str:
        folder, name = os.path.split(member.name.removeprefix("./"))
        return os.path.join(folder, name.partition(".")[0])

    def up_to_last_dot(member: _Member) -> str:
        return os.path.splitext(member.name.removeprefix("./"))[0]

    for key, group in itertools.groupby(members, up_to_first_dot):
        files = list(group)
        parts = [(name, list(part)) for name, part in itertools.groupby(files, up_to_last_dot)]
        is_wenet = all(any(member.suffix in SUFFIXES for member in part) for _, part in parts)
        has_several = sum(member.suffix in SUFFIXES for member in files) > 1
        yield from parts if is_wenet or has_several else [(key, files)]


def _read_description(members: list[_Member], rules: Rules) -> dict[str, Any]:
    """Return what a sample's JSON and text files say, by role. Raises ValueError."""
    row: dict[str, Any] = {}
    for member in members:
        values = json.loads(member.content) if member.suffix == ".json" else None
        if isinstance(values, dict):
            row |= _kept_roles(values, rules)
    texts = [member.content for member in members if member.suffix in _TEXT_SUFFIXES]
    if texts and not (rules.columns.get("text") and "text" in row):
        row["text"] = texts[0].decode(rules.encoding or "utf-8-sig")
    return row


def _kept_roles(values: dict[str, Any], rules: Rules) -> dict[str, Any]:
    """A sample's times and path tell where it was cut from, and no longer apply."""
    roles = roles_among(tuple(values), rules)
    kept: dict[str, Any] = {
        role: values[name] for role, name in roles.items() if role in _KEPT_ROLES
    }
    return kept | {EXTRA: other_columns(values, roles)}
