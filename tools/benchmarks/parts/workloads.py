"""The same data and models of the same size, in each side's own files."""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.audio.mel import Mel
from paddlespeech_ckpt.data.corpora.an4 import read_an4
from paddlespeech_ckpt.data.utterance import Utterance

CONFORMER = {"name": "conformer", "width": 144, "layers": 4, "decoder_layers": 2}
U2 = CONFORMER | {"name": "u2", "feed_forward": 576}
CONFORMER |= {"feed_forward": 800}
# PaddleSpeech's has 768, with a second convolution in each block and a post-net.
FASTSPEECH2 = {"name": "fastspeech2", "width": 192, "heads": 2, "predictor_width": 128}
FASTSPEECH2 |= {"feed_forward": 1216}

_FULLNESS = 0.88  # of batch_seconds, that is audio in an average batch of so small a set
_LETTERS = " abcdefghijklmnopqrstuvwxyz"
_MEL = Mel(16000, 800, 200, 80, 0, 8000)


class Workloads:
    """`count` training utterances from all over AN4, and two to validate on."""

    def __init__(self, corpus: Path, folder: Path, count: int) -> None:
        self._folder, train = folder, read_an4(corpus.absolute())["train"]
        chosen = [_measured(utterance) for utterance in train[:: len(train) // (count + 2)]]
        self._splits = {"train": chosen[:count], "dev": chosen[count : count + 2]}
        self._mean_seconds = float(np.mean([utterance.seconds for utterance in chosen]))

    def batch_seconds(self, utterances: int) -> float:
        """The `data.batch_seconds` at which an average batch has so many utterances."""
        return utterances * self._mean_seconds / _FULLNESS

    def ours(self, task: str, batch_seconds: float, model: dict[str, Any] | None = None) -> Path:
        data: dict[str, Any] = {"batch_seconds": batch_seconds}
        for name, split in self._splits.items():
            rows = (u.to_json() | {"speaker": None} for u in split)
            if task == "tts":
                rows = (r | {"durations": _durations(u)} for r, u in zip(rows, split, strict=True))
            data[name] = self._write(f"{task}_{name}.jsonl", rows)
        model = model or (CONFORMER if task == "asr" else FASTSPEECH2)
        recipe = {"task": task, "data": data, "model": model, "train": {"stop": "1 epoch"}}
        return Path(self._write(f"{task}.yaml", [recipe]))

    def peers_u2(self, batches: list[list[str]], out: Path) -> list[str | Path]:
        """Its AISHELL recipe at the size of `U2`, on `batches` of utterance ids, in their order."""
        rows = {utterance.id: _u2_row(utterance) for utterance in self._splits["train"]}
        # It never mixes categories in a batch.
        train = (rows[id_] | {"category": n} for n, ids in enumerate(batches) for id_ in ids)
        config: dict[str, Any] = {
            "train_manifest": self._write("u2_train.jsonl", train),
            "dev_manifest": self._write("u2_dev.jsonl", map(_u2_row, self._splits["dev"])),
        }
        features = [
            {"type": "fbank_kaldi", "fs": 16000, "n_mels": 80, "dither": 0.1},
            {"type": "freq_mask", "F": 10, "n_mask": 2, "inplace": True},
            {"type": "time_mask", "T": 40, "n_mask": 2, "inplace": True},
        ]
        blocks = {"attention_heads": 4, "linear_units": 576, "dropout_rate": 0.1}
        encoder = {"output_size": 144, "num_blocks": 4, "input_layer": "conv2d"}
        encoder |= {"pos_enc_layer_type": "rel_pos", "selfattention_layer_type": "rel_selfattn"}
        config |= {
            "preprocess_config": self._write("u2_features.yaml", [{"process": features}]),
            "encoder": "conformer",
            "encoder_conf": blocks | encoder,
            "decoder": "transformer",
            "decoder_conf": blocks | {"num_blocks": 2},
            "cmvn_file": None,
            "model_conf": {"ctc_weight": 0.3, "lsm_weight": 0.1},
            "batch_size": max(map(len, batches)),
            "sortagrad": -1,  # no shuffling
            "maxlen_in": 512,
            "maxlen_out": 150,
            "num_workers": 2,
            "n_epoch": 1,
            "accum_grad": 1,
            "global_grad_clip": 5.0,
            "optim": "adam",
            "optim_conf": {"lr": 0.002, "weight_decay": 0.0001},
            "scheduler": "warmuplr",
            "scheduler_conf": {"warmup_steps": 100, "lr_decay": 1.0},
            "use_amp": False,
            "log_interval": 10,
            "checkpoint": {"kbest_n": 1, "latest_n": 1},
        }
        return ["u2", "--config", self._write("u2.yaml", [config]), "--output", out]

    def peers_fastspeech2(self, batch_size: int, out: Path) -> list[str | Path]:
        """Its CSMSC recipe, at half the width. The features are ready, and a thread reads them."""
        model = {"adim": 192, "aheads": 2, "elayers": 4, "dlayers": 4, "eunits": 768, "dunits": 768}
        model |= {"positionwise_conv_kernel_size": 3, "postnet_chans": 128}
        model |= {f"{name}_predictor_chans": 128 for name in ("duration", "pitch", "energy")}
        model |= {f"{name}_embed_kernel_size": 1 for name in ("pitch", "energy")}
        config = {
            "n_mels": 80,
            "batch_size": batch_size,
            "num_workers": 0,
            "model": model,
            "optimizer": {"optim": "adam", "learning_rate": 0.001},
            "seed": 0,
            "updater": {"use_masking": True},
            "max_epoch": 1,
            "num_snapshots": 1,
        }
        phones = self._folder / "phone_id_map.txt"
        phones.write_text("".join(f"p{n} {n}\n" for n in range(len(_LETTERS) + 3)))
        arguments: list[str | Path] = ["fastspeech2", "--phones-dict", phones, "--output-dir", out]
        for name, split in self._splits.items():
            rows = map(self._fastspeech2_row, split)
            arguments += [f"--{name}-metadata", self._write(f"fastspeech2_{name}.jsonl", rows)]
        return [*arguments, "--config", self._write("fastspeech2.yaml", [config])]

    def _fastspeech2_row(self, utterance: Utterance) -> dict[str, Any]:
        """Pitch and energy are made up: their values do not bear on speed."""
        mel, tokens = _MEL(read_audio(utterance.audio, 16000)), _tokens(utterance)
        contour = np.linspace(-1, 1, len(tokens))[:, None]
        row = {"text": tokens, "text_lengths": len(tokens), "speech_lengths": len(mel)}
        arrays = {"speech": (mel - mel.mean()) / mel.std(), "pitch": contour, "energy": contour}
        for name, array in arrays.items():
            np.save(path := self._folder / f"{utterance.id}_{name}.npy", array.astype(np.float32))
            row[name] = str(path)
        return row | {"durations": _durations(utterance)}

    def _write(self, name: str, rows: Iterable[dict[str, Any]]) -> str:
        """JSON lines, of which one is also a YAML file."""
        (path := self._folder / name).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return str(path)


def _measured(utterance: Utterance) -> Utterance:
    return dataclasses.replace(utterance, duration=soundfile.info(utterance.audio).duration)


def _tokens(utterance: Utterance) -> list[int]:
    return [2 + _LETTERS.index(letter) for letter in utterance.text]


def _durations(utterance: Utterance) -> list[int]:
    """The frames, shared evenly among the letters."""
    frames = _MEL.frames(round(utterance.seconds * _MEL.sample_rate))
    return np.diff(np.linspace(0, frames, len(utterance.text) + 1).round()).astype(int).tolist()


def _u2_row(utterance: Utterance) -> dict[str, Any]:
    tokens = _tokens(utterance)
    sound = {"shape": [utterance.seconds, 80], "feat": utterance.audio, "filetype": "sound"}
    text = {"shape": [len(tokens), len(_LETTERS) + 3], "tokenid": " ".join(map(str, tokens))}
    return {
        "utt": utterance.id,
        "input": [{"name": "input1", **sound}],
        "output": [{"name": "target1", **text}],
    }
