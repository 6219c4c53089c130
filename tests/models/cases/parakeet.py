from paddlespeech_ckpt.models.parakeet.sample import write_sample

from .deepspeech2 import TERMS, judge

__all__ = ["LEARNING_RATE", "RECIPE", "STEPS", "TERMS", "judge"]

STEPS, LEARNING_RATE = 80, 1e-2


def RECIPE(folder):
    write_sample(folder / "sample")
    return "extends: asr/parakeet\nmodel: {pretrained: sample}\ndata: {tokens: sentencepiece}\n"
