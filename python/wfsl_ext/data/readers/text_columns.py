"""Finds the columns of a text file that holds texts, where no numbers show the layout."""

from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from wfsl_ext._core.spelling import keyword
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.labels import from_cells
from wfsl_ext.data.readers.names import is_identifier, is_label, is_text, plain, quote
from wfsl_ext.data.readers.text_files import DELIMITERS, NO_DELIMITER, Row, TextFile
from wfsl_ext.data.readers.text_layout import filled_length, first_rows
from wfsl_ext.errors import InputError

_MOST_TITLE_ROWS = 10


def _named_columns(choices: Choices) -> list[str]:
    return [str(name) for name in (choices.text_column, choices.label_column) if name is not None]


def _is_numbered(choices: Choices) -> bool:
    named = _named_columns(choices)
    return bool(named) and all(name.isdecimal() for name in named)


def _looks_like_data(row: Row, sample: list[Row]) -> bool:
    """A label may be called `question` too, but then it comes again."""
    others = [other.cells for other in sample if other.cells != row.cells]
    filled = [(column, cell) for column, cell in enumerate(row.cells) if cell]
    return any(cells[i : i + 1] == [cell] for i, cell in filled for cells in others)


def _names_a_column(row: Row, choices: Choices) -> bool:
    named = {plain(name) for name in _named_columns(choices) if not name.isdecimal()}
    return any(is_text(cell) or is_label(cell) or plain(cell) in named for cell in row.cells)


def _mostly_split_alike(rows: list[Row]) -> bool:
    widths = [len(row.cells) for row in rows]
    return bool(rows) and widths[0] > 1 and 2 * widths.count(widths[0]) > len(widths)


def _marked_header(samples: dict[str, list[Row]], choices: Choices) -> tuple[str, Row] | None:
    """The first row that names a text or a label, and splits as the rows below it do."""
    for index in range(1 if choices.header or _is_numbered(choices) else _MOST_TITLE_ROWS):
        for delimiter, sample in samples.items():
            rows = sample[index:]
            if not (rows and len(rows[0].cells) > 1 and _names_a_column(rows[0], choices)):
                continue
            known = [c for c in rows[0].cells if is_text(c) or is_label(c) or is_identifier(c)]
            # Two such names are no accident, even above rows that are faulty.
            if len(set(known)) > 1 or (
                _mostly_split_alike(rows) and not _looks_like_data(rows[0], sample)
            ):
                return delimiter, rows[0]
    return None


def _one_column(file: TextFile, choices: Choices, is_txt: bool) -> tuple[str | None, Row | None]:
    rows = first_rows(file, NO_DELIMITER)
    has_header = bool(rows) and choices.header
    if rows and choices.header is None:
        is_id = not is_txt and is_identifier(rows[0].cells[0])
        has_header = is_id or _names_a_column(rows[0], choices)
        if has_header == is_txt:  # A .txt file seldom has one, and a table seldom lacks one.
            choices.guesses.append(
                f"line {rows[0].line}, {quote(rows[0].cells[0])}, is read as a "
                f"{'header' if has_header else 'text'}; {keyword('header', True)} or "
                f"{keyword('header', False)} settles it"
            )
    if has_header:
        return NO_DELIMITER, rows[0]
    return None if is_txt else NO_DELIMITER, None


def _layout(file: TextFile, choices: Choices, is_txt: bool) -> tuple[str | None, Row | None]:
    """The delimiter and the header. With no delimiter, each line is a text as it stands."""
    samples = {mark: first_rows(file, mark) for mark in choices.delimiter or DELIMITERS.strip(" ")}
    if choices.header is not False and (marked := _marked_header(samples, choices)):
        return marked
    # Sentences hold commas, so a list of them can split alike by chance.
    is_list = is_txt and not (choices.labelled or choices.delimiter or _named_columns(choices))
    for delimiter, rows in samples.items():
        if _mostly_split_alike(rows) and (delimiter == "\t" or not is_list):
            has_header = choices.header
            if has_header is None:
                has_header = not (_is_numbered(choices) or _looks_like_data(rows[0], rows))
            return delimiter, rows[0] if has_header else None
    return _one_column(file, choices, is_txt)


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
