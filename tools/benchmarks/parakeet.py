"""A real Parakeet here and in transformers: agreement, speed, and the memory of the loss.

    python -m tools.benchmarks parakeet --corpus DIR [--model nvidia/parakeet-ctc-0.6b] [--only ...]

It needs torch, transformers and 16 GB. Each library runs in a process of its own, and they take
turns on the same batches of speechocean762. Both train the top four blocks and the head with AdamW
and clipping, without dropout, and with BatchNorm's stored statistics.
"""

import argparse
import itertools
import os
import resource
from pathlib import Path
from typing import Any

import numpy as np

from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.data.batching.batch import collate
from paddlespeech_ckpt.data.corpora.speechocean762 import read_speechocean762
from paddlespeech_ckpt.process.environment import import_paddle

from .parts import command_line, sides
from .parts.figures import HEADER, row

_RATE = 16000
_TOGETHER = 10  # clips
_FIRST_TRAINED = 20  # of 24 blocks
# The loss on 8 utterances of 15 s, with the sizes of parakeet-tdt-0.6b-v3.
_BATCH, _FRAMES, _LABELS, _WIDTH, _TOKENS, _DURATIONS = 8, 188, 60, 640, 8193, 5

Clips = list[np.ndarray]


class Ours:
    def __init__(self, model: str) -> None:
        import_paddle()
        import paddle

        from paddlespeech_ckpt.inference.bundle import open_model

        self.paddle = paddle
        self.task: Any
        self.task, self.network = open_model(Path(model), "cpu")
        self.optimizer: Any = None

    def encode_texts(self, texts: list[str]) -> list[list[int]]:
        return [self.task.tokens.encode(text) for text in texts]

    def _batch(self, clips: Clips, labels: list[list[int]] | None = None) -> dict[str, Any]:
        frontend = self.task.assets.frontend
        arrays = collate([{"features": frontend(frontend.extract(clip))} for clip in clips])
        if labels:
            arrays |= collate([{"tokens": np.array(tokens)} for tokens in labels])
        return {name: self.paddle.to_tensor(array) for name, array in arrays.items()}

    def frames_and_loss(self, clips: Clips, labels: list[list[int]]) -> tuple[Clips, float]:
        batch = self._batch(clips, labels)
        with self.paddle.no_grad():
            frames, lengths = self.network.encoder(batch["features"], batch["features_lengths"])
            loss = float(self.task.loss(self.network, batch)["loss"])
        return [x[:n] for x, n in zip(frames.numpy(), lengths.tolist(), strict=True)], loss

    def transcribe(self, clips: Clips) -> list[list[int]]:
        from paddlespeech_ckpt.decoding import ctc_search, transducer_search

        batch = self._batch(clips)
        with self.paddle.no_grad():
            outputs = self.network(batch["features"], batch["features_lengths"])
            frames, lengths = (output.numpy() for output in outputs)
            if self.task.shape.head == "ctc":
                rows = zip(frames, lengths, strict=True)
                return [list(ctc_search.greedy(x[:n], self.task.tokens.blank)) for x, n in rows]
            found = transducer_search.greedy(self.task.steps(self.network), frames, lengths)
        return [[emission.token for emission in emissions] for emissions in found]

    def train(self, clips: Clips, labels: list[list[int]]) -> None:
        from paddlespeech_ckpt.training.optimizers.settings import AdamW
        from paddlespeech_ckpt.training.step.freezing import freeze
        from paddlespeech_ckpt.training.step.gradients import Gradients

        if not self.optimizer:
            encoder = self.network.encoder
            lower = [encoder.subsampling, *encoder.blocks[:_FIRST_TRAINED]]
            trained = freeze(self.network, [p for layer in lower for p in layer.parameters()])
            self.optimizer = AdamW(name="adamw").build(trained)
            self.gradients = Gradients({"": trained}, {"": self.optimizer}, "fp32", overlap=False)
            self.network.train()
        self.gradients.begin_step([""])
        loss = self.task.loss(self.network, self._batch(clips, labels))["loss"]
        self.gradients.add(loss, 1, is_last=True)
        self.gradients.clip(self.gradients.finish([loss.detach()]), 1)
        self.gradients.apply(1e-6)


class Theirs:
    def __init__(self, model: str) -> None:
        import torch
        import transformers

        self.torch = torch
        transformers.logging.set_verbosity_error()
        config = transformers.AutoConfig.from_pretrained(model)
        kind = getattr(transformers, config.architectures[0])
        self.model = kind.from_pretrained(model, dtype=torch.float32).eval()
        self.is_ctc = config.model_type == "parakeet_ctc"
        self.model.config.ctc_loss_reduction = "sum"
        self.extractor = transformers.AutoFeatureExtractor.from_pretrained(model)
        self.optimizer: Any = None

    def _inputs(self, clips: Clips) -> Any:
        return self.extractor(clips, sampling_rate=_RATE, return_tensors="pt")

    def _loss(self, clips: Clips, labels: list[list[int]]) -> Any:
        config = self.model.config
        rows = [self.torch.tensor(tokens) for tokens in labels]
        padded = self.torch.nn.utils.rnn.pad_sequence(rows, True, config.pad_token_id)
        if self.is_ctc:
            return self.model(**self._inputs(clips), labels=padded).loss / len(clips)
        read = self.torch.nn.functional.pad(padded, (1, 0), value=config.blank_token_id)
        inputs = self._inputs(clips) | {"decoder_input_ids": read, "labels": padded}
        return self.model(**inputs, reduction="mean_batch").loss

    def frames_and_loss(self, clips: Clips, labels: list[list[int]]) -> tuple[Clips, float]:
        with self.torch.no_grad():
            output = self.model.encoder(**self._inputs(clips))
            loss = self._loss(clips, labels).item()
        rows = zip(output.last_hidden_state.numpy(), output.attention_mask.sum(1), strict=True)
        return [x[:n] for x, n in rows], loss

    def transcribe(self, clips: Clips) -> list[list[int]]:
        config = self.model.config
        generated = self.model.generate(**self._inputs(clips))
        if self.is_ctc:
            rows = [[token for token, _ in itertools.groupby(x)] for x in generated.tolist()]
        else:
            rows = generated.sequences.tolist()
        silent = (config.pad_token_id, getattr(config, "blank_token_id", None))
        return [[token for token in tokens if token not in silent] for tokens in rows]

    def train(self, clips: Clips, labels: list[list[int]]) -> None:
        if not self.optimizer:
            self.model.encoder.subsampling.requires_grad_(False)
            self.model.encoder.layers[:_FIRST_TRAINED].requires_grad_(False)
            self.trained = [p for p in self.model.parameters() if p.requires_grad]
            self.optimizer = self.torch.optim.AdamW(self.trained, 1e-6, fused=True)
        self._loss(clips, labels).backward()
        self.torch.nn.utils.clip_grad_norm_(self.trained, 1)
        self.optimizer.step()
        self.optimizer.zero_grad()


class LossAlone:
    """The joint network and TDT's loss, forward and backward, on random numbers."""

    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        outputs = _TOKENS + _DURATIONS
        shapes = [(_BATCH, _FRAMES, _WIDTH), (_BATCH, _LABELS + 1, _WIDTH), (_WIDTH, outputs)]
        self.arrays = [0.2 * rng.standard_normal(size, "f") for size in (*shapes, (outputs,))]
        self.labels = rng.integers(_TOKENS - 1, size=(_BATCH, _LABELS))
        self.lengths = np.full(_BATCH, _FRAMES), np.full(_BATCH, _LABELS)

    def ours(self) -> tuple[float, float]:
        """The loss, and the MB that it has added to the process's peak."""
        import_paddle()
        import paddle

        from paddlespeech_ckpt.modules.transducer_loss import transducer_loss

        tensors = [paddle.to_tensor(array, stop_gradient=False) for array in self.arrays]
        before = _peak_megabytes()
        loss = transducer_loss(
            *tensors,
            frames=self.lengths[0],
            labels=self.labels,
            label_counts=self.lengths[1],
            blank=_TOKENS - 1,
            durations=_DURATIONS,
        ).mean()
        loss.backward()
        return float(loss), _peak_megabytes() - before

    def theirs(self) -> tuple[float, float]:
        import torch
        from transformers.loss.loss_tdt import tdt_loss

        audio, text, weight, bias = (torch.tensor(x, requires_grad=True) for x in self.arrays)
        before = _peak_megabytes()
        logits = torch.nn.functional.linear(
            (audio[:, :, None] + text[:, None]).relu(), weight.T, bias
        )
        loss = tdt_loss(
            logits[..., :_TOKENS],
            logits[..., _TOKENS:],
            *map(torch.tensor, (self.labels, *self.lengths)),
            _TOKENS - 1,
            list(range(_DURATIONS)),
            reduction="mean_batch",
        )
        loss.backward()
        return loss.item(), _peak_megabytes() - before


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def compare_losses() -> list[str]:
    results = []
    for method in ("ours", "theirs"):
        with sides.start(LossAlone) as side:
            results.append(side.call(method))
    (our_loss, our_memory), (their_loss, their_memory) = results
    print(f"The loss on random numbers differs by {abs(our_loss / their_loss - 1):.0e}.")
    return [row("Memory of the loss, MB", [our_memory], "transformers", [their_memory])]


def compare_models(options: argparse.Namespace) -> list[str]:
    test = read_speechocean762(options.corpus)["test"]
    utterances = test[:: len(test) // options.utterances][: options.utterances]
    pairs = [(read_audio(u.audio, _RATE), u.text.capitalize()) for u in utterances]
    pairs.sort(key=lambda pair: len(pair[0]))
    groups = [pairs[n : n + _TOGETHER] for n in range(0, len(pairs), _TOGETHER)]
    times: dict[str, np.ndarray] = {}
    with sides.start(Ours, options.model) as ours, sides.start(Theirs, options.model) as theirs:

        def both(measure: str, method: str, clips: Clips, *rest: Any) -> list[Any]:
            timed = [side.timed(method, clips, *rest) for side in (ours, theirs)]
            seconds = [getattr(timing, options.clock) for _, timing in timed]
            times[measure] = times.get(measure, 0) + np.array(
                [sum(map(len, clips)) / _RATE, *seconds]
            )
            return [result for result, _ in timed]

        batches = [
            ([clip for clip, _ in group], ours.call("encode_texts", [text for _, text in group]))
            for group in groups
        ]
        middle = len(batches) // 2
        (frames, loss), (expected, their_loss) = both("", "frames_and_loss", *batches[middle])
        gap = max(np.abs(a - b).max() for a, b in zip(frames, expected, strict=True))
        print(
            f"The encoder differs by {gap:.0e}, and the loss by {abs(loss / their_loss - 1):.0e}."
        )
        same = 0
        for clips, _ in batches:
            same += sum(map(list.__eq__, *both("Transcription", "transcribe", clips)))
        print(f"{same} of {len(pairs)} utterances have the same greedy tokens.")
        for step in range(options.steps + 1 if options.steps else 0):
            # The first step makes the optimizer's state.
            both("Training" if step else "", "train", *batches[(middle + step) % len(batches)])
    del times[""]
    return [
        row(f"{name}, audio s per s", [audio / our], "transformers", [audio / their])
        for name, (audio, our, their) in times.items()
    ]


def main() -> None:
    parser = command_line.parser_of(__name__)
    command_line.add_corpus(parser, "speechocean762")
    parser.add_argument("--model", default="nvidia/parakeet-tdt-0.6b-v3")
    parser.add_argument("--only", choices=("model", "loss"))
    parser.add_argument("--utterances", type=int, default=100)
    parser.add_argument("--steps", type=int, default=3, help="timed training steps")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--clock", choices=sides.Timing._fields, default="wall", help="cpu on a busy machine"
    )
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    rows = compare_models(options) if options.only != "loss" else []
    rows += compare_losses() if options.only != "model" else []
    print(HEADER, *rows, sep="\n")
