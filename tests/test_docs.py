"""The manual's examples run, and what it lists is what exists."""

import re
import runpy

import pytest
import yaml

import paddlespeech_ckpt
from paddlespeech_ckpt.cli import build_parser
from tests.support import runs
from tests.support.pages import blocks, commands, run_in, write_files
from tests.support.processes import ROOT, Process

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("recipes/*/README.md")]
IN_ORDER = [
    "train",
    "data",
    "large-corpora",
    "transcribe",
    "export",
    "resume",
    "watch",
    "own-model",
]


def links(page):
    """The path and the anchor of each link within the project."""
    return re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_examples_run(tmp_path):
    runs.write_recipe(tmp_path)
    (tmp_path / "audio").symlink_to(runs.SAMPLE / "audio")
    trained = set()
    for page in (ROOT / f"docs/guides/{name}.md" for name in IN_ORDER):
        write_files(page, tmp_path)
        assert commands(page, "sh")
        for words in commands(page, "sh"):
            Process(run_in, tmp_path, words).wait().expect(0)
            if words[1] == "train":
                trained.add(tmp_path / words[words.index("--out") + 1])
    finished = {results.parent for results in tmp_path.glob("runs/*/results.json")}
    assert trained - finished == {tmp_path / "runs/profiled"}  # It exits after the profiled steps.
    assert runs.history(tmp_path / "runs/counting")[-1]["train/hours"] > 0
    assert runs.saved_steps(tmp_path / "runs/script") == [10, 15]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_parse_and_links_lead_somewhere(page):
    for words in commands(page, "sh", "console"):
        if words[0] == "paddlespeech-ckpt":
            build_parser().parse_args(words[1:])
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_index_leads_to_every_page():
    index = ROOT / "docs/README.md"
    listed = {(index.parent / path).resolve() for path, _ in links(index)}
    assert set(ROOT.glob("docs/**/*.md")) - listed == {index}


def test_no_page_names_a_commit():
    short_hash = re.compile(r"(?<![\w./])(?=\w*[a-f])(?=\w*\d)[0-9a-f]{7}\b")
    for page in PAGES:
        assert short_hash.findall(page.read_text(encoding="utf-8")) == [], page


def test_the_two_readmes_have_the_same_commands_links_and_figures():
    def figures(page):
        return sorted(re.findall(r"\d+(?:[.,]\d+)*%?", page.read_text(encoding="utf-8")))

    def code(page):
        lines = "".join(blocks(page, "sh", "console", "yaml")).splitlines()
        return [line.partition("#")[0].rstrip() for line in lines]

    english, chinese = ROOT / "README.md", ROOT / "README.zh-CN.md"
    assert code(chinese) == code(english)
    assert figures(chinese) == figures(english)
    assert links(chinese)[1:] == links(english)[1:]  # The first leads to the other language.


def test_the_readme_shows_the_recipe_that_it_trains():
    (shown,) = blocks(ROOT / "README.md", "yaml")
    assert yaml.safe_load(shown) == yaml.safe_load((ROOT / "recipes/sample/asr.yaml").read_text())


def test_the_page_of_keys_is_current():
    assert (
        runpy.run_path(str(ROOT / "tools/document_keys.py"))["page"]()
        == (ROOT / "docs/reference/keys.md").read_text()
    )


def test_every_public_name_loads_and_is_in_the_api_page():
    page = (ROOT / "docs/reference/api.md").read_text()
    for name in paddlespeech_ckpt.__all__:
        assert getattr(paddlespeech_ckpt, name)
        assert re.search(rf"`{name}[`(]", page)


def test_the_architecture_names_files_that_exist():
    page = (ROOT / "docs/architecture.md").read_text()
    for path in re.findall(r"`([a-z_]+/[a-z_/]*(?:\.py)?)`", page):
        assert (ROOT / path).exists() or any(ROOT.glob(f"paddlespeech_ckpt/**/{path}")), path
