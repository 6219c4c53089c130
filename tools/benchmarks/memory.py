"""Peak host memory of a large Whisper on a CPU: transcribing, and LoRA from start to export.

    python -m tools.benchmarks memory --corpus AN4_DIR [--model openai/whisper-large-v3-turbo]

Each row is one command, and its figure is the most that it had resident, mapped files included.
The LoRA run is killed after its second checkpoint. transformers, which this needs with torch, then
transcribes the same files. The default model needs 10 GB of memory and 10 GB in TMPDIR.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.data.corpora.an4 import read_an4
from paddlespeech_ckpt.errors import RunError

from .parts import command_line, noting_tokens

_RATE = 16000
_RECIPE = """\
extends: asr/whisper
data: {{train: train.jsonl, dev: dev.jsonl, normalise: [lower, punctuation], batch_seconds: 6}}
model: {{pretrained: {model}, language: en}}
optimizer: {{lr: 1e-3}}
schedule: {{warmup: 1 step}}
train:
  {{stop: 4 steps, lora: {{rank: 8}}, validate_every: 2 steps, score_untuned: [], device: cpu}}
checkpoint: {{every: 1 step, keep_best: 2}}
"""


def measure(
    name: str, *arguments: object, kill_at: Path | None = None, module: str = "paddlespeech_ckpt"
) -> str:
    """Run a command, print its row, and return its log. It is killed once `kill_at` exists."""
    line = [sys.executable, "-m", module, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=errors)
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if kill_at and kill_at.exists():
                os.kill(process.pid, signal.SIGKILL)
            time.sleep(0.1)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        if process.returncode != (-signal.SIGKILL if kill_at else 0):
            raise RunError(f"{name} has ended with {process.returncode}:\n{errors.read()}")
        print(f"| {name} | {usage.ru_maxrss * 1024 / 1e9:.2f} |", flush=True)
        return errors.read()


def tokens_of_transformers(model: str, files: list[str]) -> list[list[int]]:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    processor = transformers.AutoProcessor.from_pretrained(model)
    network = transformers.WhisperForConditionalGeneration.from_pretrained(
        model, dtype=torch.float32
    )
    end = processor.tokenizer.eos_token_id  # The special tokens begin with it.
    found = []
    for file in files:
        inputs = processor(read_audio(file, _RATE), sampling_rate=_RATE, return_tensors="pt")
        tokens = network.generate(**inputs, language="en")
        found.append([token for token in tokens[0].tolist() if token < end])
    return found


def write_recipe(scratch: Path, corpus: Path, model: str) -> Path:
    utterances = read_an4(corpus)["train"]
    for split, chosen in (("train", utterances[:16]), ("dev", utterances[-2:])):
        rows = [json.dumps({"audio": each.audio, "text": each.text}) + "\n" for each in chosen]
        (scratch / f"{split}.jsonl").write_text("".join(rows))
    recipe = scratch / "recipe.yaml"
    recipe.write_text(_RECIPE.format(model=json.dumps(model)))
    return recipe


def measure_lora(scratch: Path, recipe: Path) -> None:
    run = scratch / "run"
    train = ("train", recipe, "--out", run)
    measure(
        "`train` with LoRA, until it is killed", *train, kill_at=run / "checkpoints/step_00000002"
    )
    log = measure("The same command: resume, average, write the bundle, score", *train)
    if "Resuming from step 2" not in log:
        raise RunError(f"the run has not resumed:\n{log}")
    export = ("export", run, "--format", "transformers", "--out", scratch / "export")
    measure("`export --format transformers`", *export)


def main() -> None:
    parser = command_line.parser_of(__name__)
    command_line.add_corpus(parser)
    parser.add_argument("--model", default="openai/whisper-large-v3-turbo")
    parser.add_argument("--files", type=int, default=2, help="how many to transcribe")
    options = parser.parse_args()
    test = [utterance.audio for utterance in read_an4(options.corpus)["test"]]
    files = test[:: len(test) // options.files][: options.files]

    print("| Command | Peak memory, GB |\n|---|---|")
    settings = ("--device", "cpu", "--set", "decode.language=en")
    transcribe = ("transcribe", options.model, *files, *settings)
    log = measure("`transcribe`", *transcribe, module=noting_tokens.__name__)
    noted = [line.partition(noting_tokens.MARK)[2] for line in log.splitlines()]
    ours = sorted(json.loads(tokens) for tokens in noted if tokens)  # It sorts the files by length.
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        measure_lora(scratch, write_recipe(scratch, options.corpus, options.model))

    # Last, since a command would inherit the peak of this process.
    theirs = sorted(tokens_of_transformers(options.model, files))
    if ours != theirs:
        raise RunError(f"the tokens are {ours} here, and {theirs} in transformers.")
    print(f"\nAll {sum(map(len, ours))} tokens are those of transformers.")
