import math

import pytest

from paddlespeech_ckpt import KBest, KLatest
from paddlespeech_ckpt.checkpoint.folder import Record
from paddlespeech_ckpt.checkpoint.retention import Retention

RECORDS = [
    Record(step, step // 2, {} if score is None else {"m": score})
    for step, score in enumerate([0.5, 0.1, math.nan, 0.9, None, 0.1, 0.7], 1)
]


@pytest.mark.parametrize(
    ("retention", "kept"),
    [
        (Retention(2), {6, 7}),
        (Retention(0), {7}),
        (Retention(-1), {1, 2, 3, 4, 5, 6, 7}),
        (Retention(1, 1, "m"), {6, 7}),
        (Retention(1, 1, "m", "max"), {4, 7}),
        (Retention(1, -1, "m"), {1, 2, 4, 6, 7}),
        (Retention(1, milestone=(3, "iteration")), {3, 6, 7}),
        (Retention(1, milestone=(2, "epoch")), {4, 7}),
    ],
)
def test_what_is_kept(retention, kept):
    assert retention.keep(RECORDS) == kept


@pytest.fixture
def events():
    return []


@pytest.fixture
def functions(events):
    return {"save_fn": lambda p: events.append(f"+{p}"), "del_fn": lambda p: events.append(f"-{p}")}


def test_kbest_saves_before_it_deletes_and_nan_never_wins(events, functions):
    keeper = KBest(2, **functions)
    for metric, path in [(math.nan, "n"), (3, "a"), (2, "b"), (4, "c"), (1, "d")]:
        keeper.add_checkpoint(metric, path)
    assert events == ["+a", "+b", "+d", "-a"]
    assert keeper.best_records == {"b": 2, "d": 1}
    assert keeper.full()
    assert (keeper.should_save(1.5), keeper.should_save(2)) == (True, False)


def test_kbest_with_a_repeated_path_keeps_the_better_model(events, functions):
    keeper = KBest(2, mode="max", **functions)
    for metric in (1, 3, 2):
        keeper.add_checkpoint(metric, "best")
    assert (events, keeper.best_records) == (["+best", "+best"], {"best": 3})


def test_klatest_saves_before_it_deletes_and_copes_with_a_repeated_path(events, functions):
    keeper = KLatest(2, **functions)
    for path in "abac":
        keeper.add_checkpoint(path)
    assert (events, keeper.latest_records) == (["+a", "+b", "+a", "+c", "-b"], ["a", "c"])


def test_by_default_they_remove_files_and_minus_one_keeps_all(tmp_path):
    one, every = KLatest(1), KBest(-1)
    for number, name in enumerate("ab"):
        (tmp_path / name).touch()
        one.add_checkpoint(tmp_path / name)
        every.add_checkpoint(number, name)
    assert [path.name for path in tmp_path.iterdir()] == ["b"]
    assert (len(every.best_records), every.full()) == (2, False)
