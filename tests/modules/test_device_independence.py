"""A network does not know its device: only modules/ chooses between kernels."""

import re
from pathlib import Path

import grimp

import paddlespeech_ckpt

PACKAGE = Path(paddlespeech_ckpt.__file__).parent
QUESTIONS = re.compile(r"\b(on_[cg]pu|is_\w+_place|is_compiled_with_\w+|get_device|can_view)\(")


def test_only_modules_import_the_kernels():
    graph = grimp.build_graph("paddlespeech_ckpt", cache_dir=None)
    kernels = "paddlespeech_ckpt.modules.kernels"
    importers = set()
    for module in {kernels} | graph.find_descendants(kernels):
        importers |= graph.find_modules_that_directly_import(module)
    assert {name.split(".")[1] for name in importers} == {"modules"}


def test_no_model_asks_which_device_it_runs_on():
    sources = {path: path.read_text("utf-8") for path in (PACKAGE / "models").rglob("*.py")}
    assert sources
    assert [path for path, source in sources.items() if QUESTIONS.search(source)] == []
