"""Reads the examples out of the README and the pages under docs/."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", *sorted(p.relative_to(ROOT).as_posix() for p in ROOT.glob("docs/**/*.md"))]

_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)```", re.DOTALL | re.MULTILINE)
_COMMAND = re.compile(r"(\w+=\S+ )*((wfsl|torchrun|python|pip) |pytest\b|scripts/\w|\.ci/)")


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page):
    """The language and the content of each fenced block."""
    return _BLOCK.findall(text_of(page))


def examples(page, language):
    return [content for named, content in blocks(page) if named == language]


def spans(page):
    """The code that stands in the text and the tables."""
    found = re.findall(r"`([^`]+)`", _BLOCK.sub("", text_of(page)))
    return [" ".join(span.split()) for span in found]


def is_command(line):
    return bool(_COMMAND.match(line))


def commands(page):
    """The words of each command in the shell blocks, in order."""
    lines = "".join(examples(page, "sh")).replace("&&", "\n").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]
