"""Clips of speechocean762, the one long recording that they make, and word errors on either."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.data.corpora.speechocean762 import read_speechocean762
from paddlespeech_ckpt.text.normaliser import normalise_text
from paddlespeech_ckpt.text.scoring import error_rates

from . import command_line

RATE = 16000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    command_line.add_corpus(parser, "speechocean762")
    parser.add_argument("--split", default="test")
    parser.add_argument("--every", type=int, default=25, help="take every so-many-th utterance")
    parser.add_argument("--pause", type=float, default=0.3, help="seconds of silence between clips")


@dataclass(frozen=True)
class Clips:
    samples: list[np.ndarray]
    texts: list[str]
    joined: np.ndarray

    @classmethod
    def read(cls, options: argparse.Namespace) -> "Clips":
        utterances = read_speechocean762(options.corpus)[options.split][:: options.every]
        samples = [read_audio(utterance.audio, RATE) for utterance in utterances]
        pause = round(options.pause * RATE)
        joined = np.concatenate([np.pad(clip, (0, pause)) for clip in samples])
        return cls(samples, [utterance.text for utterance in utterances], joined)

    def wer(self, heard: str | Sequence[str]) -> float:
        """Of the text of the joined recording, or of one text for each clip."""
        pairs = ([" ".join(self.texts)], [heard]) if isinstance(heard, str) else (self.texts, heard)
        plain = (
            [normalise_text(text, ("lower", "punctuation")) for text in side] for side in pairs
        )
        errors, words = error_rates(*plain)["wer"]
        return errors / words
