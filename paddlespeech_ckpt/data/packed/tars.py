"""One tar shard: writes it from a listing's utterances, or finds the utterances in it.

As in WebDataset and WeNet, a sample's files follow each other and share a name, such as
`0001.flac`, `0001.txt` and `0001.json`.
"""

import dataclasses
import io
import itertools
import json
import os
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from ...audio.io import SUFFIXES, NoSuchChannelError
from ...errors import InputError
from ...storage import Location
from ..probe import PROBLEMS, Decoded, decode_and_judge
from ..screening import Dropped, Split, locate
from ..sources.columns import roles_among
from ..sources.rows import RowReader
from ..sources.rules import Rules
from ..utterance import Packed, Utterance
from .reading import as_file, digest_of

_UNCOMPRESSED = (".wav", ".wave", ".sph", ".nist", ".aif", ".aiff", ".au", ".w64", ".rf64")
_KEPT_ROLES = ("id", "text", "speaker", "language", "phones", "durations")
_TEXT_SUFFIXES = (".txt", ".text", ".transcript", ".lab")
_COMPRESSED_MARKS = (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_READ_AHEAD_BYTES = 16 << 20


class _Member(NamedTuple):
    name: str
    offset: int
    content: bytes

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.name)[1].lower()


def write_tar(shard: Location, listed: Sequence[Utterance]) -> Split:
    """Write the usable ones of `listed` into `shard`. Returns them as they lie there."""
    split, stem = Split(str(shard)), Path(str(shard)).stem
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
                _add(tar, f"{key}.json", _describe(utterance))
                _add(tar, f"{key}.txt", utterance.text.encode())
                decoded = decoded._replace(channels=channels)
                split.utterances.append(_in_shard(utterance, shard, audio, decoded))
        file.flush()
        shard.upload(Path(file.name))
    return split


def scan_tar(shard: Location, rules: Rules) -> Split:
    """Return the utterances in an existing shard. Each is decoded, to measure and to check it."""
    if shard.read(0, 8).startswith(_COMPRESSED_MARKS):
        raise InputError(
            f"{shard} is compressed, so it cannot be read from the middle. Decompress it to a "
            "plain .tar file; its audio is compressed already."
        )
    split, faults = Split(str(shard)), list[str]()
    for key, members in _samples(_members(shard, faults)):
        utterance = Utterance(key, str(shard), "", source=str(shard))
        audio = next((member for member in members if member.suffix in SUFFIXES), None)
        try:
            utterance = _read_description(utterance, members, rules)
            decoded: Decoded | str = "missing audio"
        except (ValueError, RecursionError):
            audio, decoded = None, "unreadable text"
        if audio:
            with as_file(audio.content, audio.suffix) as path:
                decoded = _decode(dataclasses.replace(utterance, audio=path))
        if audio and isinstance(decoded, Decoded):
            split.utterances.append(_in_shard(utterance, shard, audio, decoded))
        else:
            split.dropped.append(Dropped(utterance, str(decoded)))
    rest = Utterance("its end", str(shard), "", source=str(shard))
    split.dropped += [Dropped(rest, f"damaged shard: {fault}") for fault in faults]
    return split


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


def _describe(utterance: Utterance) -> bytes:
    row = {role: value for role, value in utterance.to_json().items() if role in _KEPT_ROLES}
    return json.dumps(row).encode()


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
            with tarfile.open(fileobj=file, mode="r:", ignore_zeros=True) as tar:
                for member in tar:
                    is_hidden = os.path.basename(member.name).startswith(".")
                    if member.isfile() and not is_hidden and (content := tar.extractfile(member)):
                        yield _Member(member.name, member.offset_data, content.read())
        except tarfile.TarError as error:
            faults.append(str(error))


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


def _read_description(bare: Utterance, members: list[_Member], rules: Rules) -> Utterance:
    """Return `bare` with what the sample's JSON and text files say. Raises ValueError."""
    row: dict[str, Any] = {"id": bare.id}
    for member in members:
        if member.suffix == ".json" and isinstance(values := json.loads(member.content), dict):
            # Its times and its path tell where the sample was cut from, and no longer apply.
            roles = roles_among(tuple(values), rules)
            row |= {role: values[name] for role, name in roles.items() if role in _KEPT_ROLES}
    texts = [member.content for member in members if member.suffix in _TEXT_SUFFIXES]
    if texts and not (rules.columns.get("text") and "text" in row):
        row["text"] = texts[0].decode(rules.encoding or "utf-8-sig")
    described = RowReader(Path())(row | {"audio": bare.id}, 0)
    return dataclasses.replace(described, audio=bare.audio, source=bare.source)
