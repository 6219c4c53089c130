"""A user's own SentencePiece model, subwords of large shards, and Parakeet's table."""

import io

import numpy as np
import pytest
import sentencepiece

from paddlespeech_ckpt.checkpoint.run_folder import RunFolder
from paddlespeech_ckpt.data.shards import index
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.job.preparation import read_splits
from paddlespeech_ckpt.recipe.loading import load_recipe
from tests.support import runs, shards

TEXTS = [row["text"] for row in runs.sample_rows("train", 12)]


def test_a_users_model_splits_the_text_and_travels_with_the_run(recipe, out, tmp_path):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS),
        model_writer=model,
        model_type="bpe",
        vocab_size=300,
        byte_fallback=True,
        minloglevel=2,
    )
    (own := tmp_path / "own.model").write_bytes(model.getvalue())
    runs.train(recipe, out, f"data.tokens={own}", "train.stop=1 step").expect(0)
    own.unlink()
    tokenizer = open_model(out, "cpu")[0].tokens
    expected = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    assert tokenizer.split(TEXTS[0]) == expected.encode(TEXTS[0], out_type=str)
    assert tokenizer.decode(tokenizer.encode(TEXTS[0] + " é")) == TEXTS[0]
    assert len(tokenizer) == 300 - 256 - 3 + 3  # Its bytes and its three marks give way to ours.


@pytest.mark.parametrize(
    ("value", "problem"), [("sentencepeice", "No such file"), ("train.jsonl", "is not a Sentence")]
)
def test_another_value_is_refused(recipe, out, value, problem):
    assert problem in runs.train(recipe, out, f"data.tokens={recipe.parent / value}").refusal()


def test_subwords_come_from_more_of_large_shards_than_is_screened(recipe, tmp_path, monkeypatch):
    (row,) = runs.sample_rows("train", 1)
    rows = [row | {"id": str(n), "text": "ab ba" if n < 100 else "aabb"} for n in range(130)]
    packed = shards.pack(runs.write_jsonl(tmp_path / "m.jsonl", rows), tmp_path / "shards")
    in_order = index.ShardIndex.sample
    monkeypatch.setattr(index, "SAMPLE_SIZE", 64)
    rare = property(lambda own: np.array([n for n in in_order.func(own) if own[n].text != "aabb"]))
    monkeypatch.setattr(index.ShardIndex, "sample", rare)
    settings = load_recipe(str(recipe), [f"data.train={packed}", "data.tokens=words"])
    splits = read_splits(settings, RunFolder(tmp_path), None)
    assert {utterance.text for utterance in splits.by_name["train"].utterances} == {"ab ba"}
    assert "\u2581aabb" in splits.task.tokens.ids


@pytest.mark.parametrize(("tokens", "shared"), [("auto", 56), ("sentencepiece", 8)])
def test_parakeet_keeps_the_rows_of_the_tokens_that_it_had(tmp_path, out, tokens, shared):
    recipe = runs.write_recipe(tmp_path, runs.TINY_BY_TASK["parakeet"])
    rows = [row | {"text": row["text"] + " 九"} for row in runs.sample_rows("train", 12)]
    runs.write_jsonl(tmp_path / "train.jsonl", rows)
    frozen = "train.freeze=[joint, predictor]"
    runs.train(recipe, out, f"data.tokens={tokens}", frozen, "train.stop=1 step").expect(0)
    old, before = open_model(tmp_path / "parakeet_sample", "cpu")
    new, after = open_model(out, "cpu")
    assert new.tokens.decode(new.tokens.encode("one 九")) == "one 九"
    common = [symbol for symbol in new.tokens.symbols if symbol in old.tokens.ids]
    assert "<blank>" in common
    assert len(common) >= shared
    for name, (_, axis) in new.named_rows.items():
        found, expected = (
            np.take(network.state_dict()[name].numpy(), [task.tokens.ids[s] for s in common], axis)
            for task, network in ((new, after), (old, before))
        )
        np.testing.assert_array_equal(found, expected)
