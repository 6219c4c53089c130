"""Tables on a narrow terminal."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from paddlespeech_ckpt.checkpoint.folder import Checkpoint, Record
from paddlespeech_ckpt.checkpoint.store import Store
from paddlespeech_ckpt.tables import lay_out
from tests.support.terminal import on_terminal

words = st.text("ab1._/语", min_size=1, max_size=8)
cells = st.lists(words, max_size=12).map(" ".join)
tables = st.integers(0, 8).flatmap(
    lambda count: st.lists(st.tuples(words, *[cells] * count), min_size=1, max_size=4)
)


@given(tables, st.integers(50, 120))
def test_a_table_fits_and_keeps_every_word_whole(rows, width):
    text = lay_out(rows, width)
    assert max(map(cell_len, text.splitlines())) <= width
    names, blocks = [row[0] for row in rows], text.count("\n\n") + 1
    expected = names * blocks + [word for row in rows for cell in row[1:] for word in cell.split()]
    assert sorted(text.split()) == sorted(expected)


def test_columns_line_up_and_go_on_below():
    rows = [("name", "saved", "text"), ("语音", "2030-01-02 03:04", "x" * 50)]
    assert lay_out(rows, 40).splitlines() == [
        "name  saved",
        "语音  2030-01-02 03:04",
        "",
        "name  text",
        "语音  " + "x" * 50,
    ]


def test_ckpt_list_and_recipes_break_nothing_at_80_columns(out):
    names = ("wer", "cer", "attention", "ctc", "loss", "far_field/wer")
    record = Record(123456, 12, {f"dev/{name}": 0.01234 for name in names})
    Store(out).commit(Checkpoint.of(record, {"main_params": {"w": np.ones(1)}}))
    shown = on_terminal("ckpt", "list", out, "--metric=dev/wer")
    assert shown.splitlines()[1].split()[5:7] == ["1.23%", "best"]
    assert shown.split().count("1.23%") == 3  # the error rates
    assert shown.split().count("0.01234") == 3
    assert {record.name, *record.metrics} <= set(shown.split())
    assert "sample/conformer " in on_terminal("recipes")
