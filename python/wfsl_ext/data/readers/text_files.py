"""Splits a text file into rows of cells."""

import codecs
import contextlib
import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from wfsl_ext._core.spelling import keyword, limit
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.errors import InputError

DELIMITERS = "\t;|, "  # The rarer a mark is inside a cell, the more it says.
NO_DELIMITER = "\x1f"  # For a table of one column.

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
]
_CHARACTERS_A_VALUE = 100


class Row(NamedTuple):
    line: int  # Where it starts, counting from 1.
    cells: list[str]


def marked_encoding(head: bytes) -> str | None:
    return next((encoding for mark, encoding in _MARKS if head.startswith(mark)), None)


def _unmarked_encoding(path: str, guesses: list[str]) -> str:
    decoder = codecs.getincrementaldecoder("utf-8")()
    with open(path, "rb") as file:
        try:
            while chunk := file.read(2**20):
                decoder.decode(chunk)
        except UnicodeDecodeError:
            # A wrong guess can misspell a label, but cannot change a number or join two classes.
            guesses.append(
                f"the text is not UTF-8, and is read as cp1252; {keyword('encoding')} settles it"
            )
            return "cp1252"
    return "utf-8"


@contextlib.contextmanager
def _cells_up_to(characters: int) -> Iterator[None]:
    before = csv.field_size_limit(characters)
    try:
        yield
    finally:
        csv.field_size_limit(before)


class TextFile:
    def __init__(self, path: str, head: bytes, choices: Choices) -> None:
        self._path, self._skip = path, choices.skip_lines
        self._encoding = (
            choices.encoding or marked_encoding(head) or _unmarked_encoding(path, choices.guesses)
        )
        self._longest = int(min(_CHARACTERS_A_VALUE * max(choices.limits.width, 10_000), 2**31 - 1))
        self.ends_mid_line = False  # Known once the last row has been read.

    def lines(self, skip: int = 0) -> Iterator[tuple[int, str]]:
        with open(self._path, encoding=self._encoding) as file:
            try:
                for number, line in enumerate(iter(lambda: file.readline(self._longest), ""), 1):
                    if len(line) == self._longest:
                        raise InputError(
                            f"line {number} is over {self._longest:,} characters long; raise the "
                            f"limit with {limit('width')}"
                        )
                    if "\0" in line:
                        raise InputError(
                            f"line {number} holds zero bytes: the file is damaged, or needs "
                            f"{keyword('encoding')} (such as utf-16-le)"
                        )
                    self.ends_mid_line = not line.endswith("\n")
                    if number > skip:
                        yield number, line.removeprefix("\ufeff")
            except UnicodeError:
                raise InputError(
                    f"the file is not {self._encoding} text, or is cut short; name its encoding "
                    f"with {keyword('encoding')}"
                ) from None

    def rows(self, delimiter: str) -> Iterator[Row]:
        """The rows that are not blank, with no spaces around their cells."""
        padding = re.compile(f'" +(?={re.escape(delimiter)}|$)')

        def tidy(line: str) -> str:
            if delimiter == " ":
                return line.strip() + "\n"
            return padding.sub('"', line) if '" ' in line else line

        lines = (tidy(line) for _, line in self.lines(self._skip))
        # Strict, or one stray quote would swallow the rows after it.
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        while True:
            line = self._skip + reader.line_num + 1
            try:
                with _cells_up_to(self._longest):
                    cells = list(map(str.strip, next(reader)))
            except StopIteration:
                return
            except csv.Error as error:
                raise InputError(
                    f"line {line} has a quote that is not closed properly, or the file is cut "
                    f"short ({error})"
                ) from None
            if any(cells):
                yield Row(line, cells)
