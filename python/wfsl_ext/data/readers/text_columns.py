"""Finds the columns of a text file that holds texts, where no numbers show the layout."""

from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from wfsl_ext._core.spelling import keyword
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.labels import from_cells
from wfsl_ext.data.readers.names import is_label, is_text, plain, quote
from wfsl_ext.data.readers.text_files import DELIMITERS, NO_DELIMITER, Row, TextFile
from wfsl_ext.data.readers.text_layout import filled_length, first_rows
from wfsl_ext.errors import InputError

_MOST_TITLE_ROWS = 10


def _named_columns(choices: Choices) -> list[str]:
    return [str(name) for name in (choices.text_column, choices.label_column) if name is not None]


def _is_header(row: Row, below: list[Row], choices: Choices) -> bool:
    """A label may be called `question` too, but then it comes again."""
    named = {plain(name) for name in _named_columns(choices) if not name.isdecimal()}
    others = [other.cells for other in below if other.cells != row.cells]
    return any(
        (is_text(cell) or is_label(cell) or plain(cell) in named)
        and not (len(row.cells) > 1 and any(cells[i : i + 1] == [cell] for cells in others))
        for i, cell in enumerate(row.cells)
    )


def _marked_header(samples: dict[str, list[Row]], choices: Choices) -> tuple[str, Row] | None:
    """The first row that names a text or a label, and splits as the rows below it do."""
    for index in range(1 if choices.header else _MOST_TITLE_ROWS):
        for delimiter, rows in samples.items():
            if index >= len(rows) or len(rows[index].cells) < 2:
                continue
            row, below = rows[index], rows[index + 1 :]
            fitting = sum(len(other.cells) == len(row.cells) for other in below)
            is_first = index == 0
            if (is_first or 2 * fitting > len(below)) and _is_header(row, below, choices):
                return delimiter, row
    return None


def _layout(file: TextFile, choices: Choices, is_txt: bool) -> tuple[str | None, Row | None]:
    """The delimiter and the header. With no delimiter, each line is a text as it stands."""
    samples = {mark: first_rows(file, mark) for mark in choices.delimiter or DELIMITERS.strip(" ")}
    if choices.header is not False and (marked := _marked_header(samples, choices)):
        return marked
    named = _named_columns(choices)
    # Sentences hold commas, so a list of them can split alike by chance.
    is_list = is_txt and not (choices.labelled or choices.delimiter or named)
    for delimiter, rows in samples.items():
        widths = [len(row.cells) for row in rows]
        is_alike = bool(rows) and widths[0] > 1 and 2 * widths.count(widths[0]) > len(widths)
        if is_alike and (not is_list or (delimiter == "\t" and len(set(widths)) == 1)):
            is_numbered = bool(named) and all(name.isdecimal() for name in named)
            has_header = not is_numbered if choices.header is None else choices.header
            return delimiter, rows[0] if has_header else None
    rows = first_rows(file, NO_DELIMITER)
    if rows and (choices.header or (choices.header is None and _is_header(rows[0], [], choices))):
        return NO_DELIMITER, rows[0]
    if rows and not is_txt and choices.header is None:
        choices.guesses.append(
            f"line {rows[0].line}, {quote(rows[0].cells[0])}, is read as a text and not as a "
            f"header; {keyword('header', True)} or {keyword('header', False)} settles it"
        )
    return None if is_txt else NO_DELIMITER, None


def column_names(file: TextFile, choices: Choices) -> list[str]:
    _, header = _layout(file, choices, is_txt=False)
    return header.cells if header else []


class TextColumns:
    """The cells of a table of texts, with the parts of `Table` that such a table needs."""

    indexes: frozenset[int] = frozenset()

    def __init__(self, file: TextFile, choices: Choices, is_txt: bool) -> None:
        self._choices = choices
        delimiter, header = _layout(file, choices, is_txt)
        self._rows = list(self._body(file, delimiter, header))
        if not self._rows:
            raise InputError(
                "the table has a header and no rows" if header else "the file is empty"
            )
        width = len((header or self._rows[0]).cells)
        for row in self._rows:
            if filled_length(row.cells) > width:
                raise InputError(
                    f"line {row.line} has {len(row.cells):,} cells, but the table has {width:,} "
                    f"columns; a text that holds {delimiter!r} needs quotes around it"
                )
            row.cells.extend([""] * (width - len(row.cells)))
        self.has_header = header is not None
        given = header.cells if header else [""] * width
        unnamed = "column{}" if header else "{}"
        self.names = [name or unnamed.format(i) for i, name in enumerate(given, 1)]
        self.unshown = [
            column
            for column, name in enumerate(given)
            if not name and not any(row.cells[column] for row in self._rows)
        ]
        if header and not given[0]:  # As pandas writes its index.
            self.indexes = frozenset([0])

    def _body(self, file: TextFile, delimiter: str | None, header: Row | None) -> Iterator[Row]:
        if delimiter is None:
            lines = file.lines(self._choices.skip_lines)
            yield from (Row(number, [line.strip()]) for number, line in lines if line.strip())
            return
        for row in file.rows(delimiter):
            if header and row.line < header.line:
                self._choices.guesses.append(
                    f"the text above line {header.line} is read as a title; "
                    f"{keyword('skip_lines')} settles it"
                )
            # Files that were joined repeat their header. With one column, that could be a text.
            elif not header or row.cells != header.cells or (len(row.cells) == 1 and row != header):
                yield row

    def place(self, row: int) -> str:
        return f"line {self._rows[row].line}"

    def cells(self, columns: Sequence[int]) -> list[list[Any]]:
        return [[row.cells[column] for row in self._rows] for column in columns]

    def labels(self, column: int) -> NDArray[Any]:
        (cells,) = self.cells([column])
        if "" in cells:
            place = self.place(cells.index(""))
            raise InputError(f"{place}, column {quote(self.names[column])} has no label")
        return from_cells(cells, [row.line for row in self._rows], self._choices)
