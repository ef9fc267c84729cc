"""The links, paths and signatures in the README and the manual are those of the code."""

import inspect
import re

import pytest

import wfsl_ext
from manual import PAGES, ROOT, examples, spans, text_of
from wfsl_ext import experiments, paper, protonet

PACKAGE = ROOT / "python" / "wfsl_ext"


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text_of(page)):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", PAGES)
def test_source_paths_exist(page):
    for span in spans(page):
        if re.fullmatch(r"(csrc|ops|reference|tests|benchmarks|examples)/[\w./]*", span):
            assert (ROOT / span).exists() or (PACKAGE / span).exists(), span


def test_the_layout_shows_the_folders_that_there_are():
    shown = set()
    for line in examples("docs/development.md", "text")[0].splitlines():
        names = re.split(r"  +", line.strip())[0].split(", ")
        shown |= {(PACKAGE if line.startswith(" ") else ROOT) / name for name in names}
    assert [path for path in shown if not path.exists()] == []
    packages = {file.parent for file in PACKAGE.glob("*/__init__.py")}
    assert packages | {file.parent for file in ROOT.glob("csrc/*/*.h")} <= shown


def function_named(name, page):
    owners = [wfsl_ext, paper, protonet, experiments]
    if page in ("docs/classifier.md", "docs/promises.md"):
        owners.insert(0, wfsl_ext.PrototypeClassifier)
    if name.startswith("paper."):
        owners, name = [paper], name.removeprefix("paper.")
    return next((getattr(owner, name) for owner in owners if hasattr(owner, name)), None)


@pytest.mark.parametrize("page", PAGES)
def test_signatures_are_the_real_ones(page):
    """A page may leave out parameters, and defaults. What it shows must be so."""
    for span in spans(page):
        call = re.fullmatch(r"([\w.]+)\((.*)\)", span.replace(", ...)", ")"))
        if not call or "..." in call[2] or not (function := function_named(call[1], page)):
            continue
        real = inspect.signature(function).parameters
        shown = inspect.signature(eval(f"lambda {call[2]}: None")).parameters
        assert list(shown) == [name for name in real if name in shown], span
        for name, parameter in shown.items():
            assert parameter.kind == real[name].kind, span
            assert parameter.default in (parameter.empty, real[name].default), span


def test_the_manual_stays_short():
    written = [page for page in PAGES if not page.startswith("docs/results/")]
    assert sum(len(text_of(page).split()) for page in written) <= 24_000
