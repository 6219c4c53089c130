"""The manual's examples run, and what it lists is what exists."""

import os
import re
import runpy
import shlex

import pytest

import paddlespeech_ckpt
from paddlespeech_ckpt.cli import build_parser
from tests.support import runs
from tests.support.processes import ROOT, Process, command

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("recipes/*/README.md")]
IN_ORDER = [
    "recipes",
    "data",
    "large-corpora",
    "recognition",
    "checkpoints",
    "watching",
    "own-code",
]


def blocks(page, *languages):
    return re.findall(
        rf"```(?:{'|'.join(languages)})\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL
    )


def commands(page, *languages):
    lines = "".join(blocks(page, *languages)).replace("\\\n", " ").splitlines()
    return [
        words for line in lines if (words := shlex.split(line.removeprefix("$ "), comments=True))
    ]


def run_in(folder, words):
    os.chdir(folder)
    if words[0] == "python":
        runpy.run_path(words[1])
        return 0
    return command(*words[1:])


def test_the_examples_run(tmp_path):
    runs.write_recipe(tmp_path)
    (tmp_path / "audio").symlink_to(runs.SAMPLE / "audio")
    for page in (ROOT / f"docs/{name}.md" for name in IN_ORDER):
        for block in blocks(page, "python", "yaml"):
            (tmp_path / block.split()[1]).write_text(block)
        assert commands(page, "sh")
        for words in commands(page, "sh"):
            Process(run_in, tmp_path, words).wait().expect(0)
    assert {run.parent.name for run in tmp_path.glob("runs/*/results.json")} == {
        "mine",
        "tuned",
        "grouped",
        "faster",
        "own",
        "counting",
    }
    assert runs.history(tmp_path / "runs/counting")[-1]["train/hours"] > 0
    assert runs.saved_steps(tmp_path / "runs/script") == [10, 15]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_parse_and_links_lead_somewhere(page):
    for words in commands(page, "sh", "console"):
        if words[0] == "paddlespeech-ckpt":
            build_parser().parse_args(words[1:])
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_page_of_keys_is_current():
    assert (
        runpy.run_path(str(ROOT / "tools/document_keys.py"))["page"]()
        == (ROOT / "docs/keys.md").read_text()
    )


def test_every_public_name_loads_and_is_in_the_api_page():
    page = (ROOT / "docs/api.md").read_text()
    for name in paddlespeech_ckpt.__all__:
        assert getattr(paddlespeech_ckpt, name)
        assert re.search(rf"`{name}[`(]", page)
