"""Word errors of a Whisper on clips of speechocean762, and on the same clips joined.

    python -m tools.benchmarks long_form MODEL --corpus DIR [--export FOLDER]

`--export` names the model's export for transformers, and needs torch and transformers. Their
long-form decoding moves its window by the model's timestamps.
"""

from pathlib import Path

import numpy as np

from paddlespeech_ckpt.inference.loading import open_for_inference

from .parts import command_line, joined_clips
from .parts.joined_clips import RATE, Clips


def in_transformers(export: Path, clips: Clips) -> tuple[str, float]:
    """The text, and the share of its segments whose timestamps lie within one clip."""
    import transformers

    transformers.logging.set_verbosity_error()
    model = transformers.WhisperForConditionalGeneration.from_pretrained(export)
    processor = transformers.AutoProcessor.from_pretrained(export)
    inputs = processor(
        clips.joined,
        sampling_rate=RATE,
        truncation=False,
        padding="longest",
        return_attention_mask=True,
        return_tensors="pt",
    )
    result = model.generate(**inputs, return_timestamps=True, return_segments=True)
    text = processor.decode(result["sequences"][0], skip_special_tokens=True)
    spans = np.array([[float(part["start"]), float(part["end"])] for part in result["segments"][0]])
    lengths = np.array([len(clip) for clip in clips.samples])
    pause = (len(clips.joined) - lengths.sum()) / len(lengths)
    ends = ((lengths + pause).cumsum() - pause) / RATE
    starts = ends - lengths / RATE
    is_inside = (spans[:, :1] >= starts - 0.3) & (spans[:, 1:] <= ends + 0.3)
    return text, float(is_inside.any(axis=1).mean())


def main() -> None:
    parser = command_line.parser_of(__name__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--export", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    joined_clips.add_arguments(parser)
    options = parser.parse_args()
    clips = Clips.read(options)
    _, recogniser = open_for_inference(options.model, "cpu", overrides=options.set)
    heard = recogniser.transcribe_all(clips.samples, with_words=False)
    print(f"{len(heard)} clips, {len(clips.joined) / RATE:.0f} s")
    print(f"WER on the clips: {clips.wer([transcript.text for transcript in heard]):.1%}")
    print(f"WER on the clips joined: {clips.wer(recogniser.transcribe(clips.joined)):.1%}")
    if options.export:
        text, inside = in_transformers(options.export, clips)
        print(f"WER on the clips joined, in transformers: {clips.wer(text):.1%}")
        print(f"Its segments that lie within 0.3 s of one clip: {inside:.0%}")
