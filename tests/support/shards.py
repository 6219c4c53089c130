"""Shards for tests."""

import io
import tarfile

from paddlespeech_ckpt.cli import build_parser
from paddlespeech_ckpt.data.settings import DataSettings
from paddlespeech_ckpt.data.splits import read_new_source

from . import runs


def pack(source, out, *options):
    """`data pack` in this process."""
    line = ["data", "pack", str(source), "--out", str(out), "--set=data.workers=1", *options]
    arguments = build_parser().parse_args(line)
    arguments.run(arguments)
    return out


def pack_sample(folder, count, split="train", out=None):
    """The first utterances of the sample corpus, in shards of ten."""
    listing = runs.write_jsonl(folder / f"{split}-{count}.jsonl", runs.sample_rows(split, count))
    return pack(listing, out or folder / f"{split}-shards", "--shard-size=10")


def read(source, **settings):
    return read_new_source(source, DataSettings(**settings))


def write_tar(path, members, mode="w"):
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, mode) as tar:
        for name, content in members:
            header = tarfile.TarInfo(name)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))
    return path


def damage(utterance):
    """Flip one bit of a packed utterance's audio."""
    runs.flip_bit(utterance.packed.shard.local_path, utterance.packed.end - 1)
