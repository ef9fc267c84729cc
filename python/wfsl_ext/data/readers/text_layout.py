"""Finds a text table's delimiter, its header, and the line on which its data begins."""

import contextlib
import re
from collections import Counter
from typing import NamedTuple

from wfsl_ext._core.spelling import keyword
from wfsl_ext.data.readers.cells import DECIMAL_COMMA, kind_of
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.columns import Kind
from wfsl_ext.data.readers.names import is_label, quote
from wfsl_ext.data.readers.text_files import DELIMITERS, Row, TextFile
from wfsl_ext.errors import InputError

_SAMPLE_ROWS, _LEAST_SAMPLE_ROWS = 200, 12
_SAMPLE_CHARACTERS = 200_000
_ROWS_FOR_DELIMITER = 12
_LONGEST_CHANCE_RUN = 7  # More cells than this do not read 0, 1, 2, ... by accident.
_DATA = (Kind.NUMBER, Kind.LIST)


class Layout(NamedTuple):
    delimiter: str
    header: Row | None
    names: list[str]  # One for each column, and empty where the file gives none.
    kinds: list[Kind]
    sample: list[Row]  # The first rows of data.


def first_rows(file: TextFile, delimiter: str) -> list[Row]:
    """The first rows. A fault after them is left for the full reading to report."""
    rows: list[Row] = []
    characters = 0
    with contextlib.suppress(InputError):
        for row in file.rows(delimiter):
            rows.append(row)
            characters += sum(map(len, row.cells)) + len(row.cells)
            enough = _SAMPLE_ROWS if characters < _SAMPLE_CHARACTERS else _LEAST_SAMPLE_ROWS
            if len(rows) >= enough:
                break
    return rows


def filled_length(cells: list[str]) -> int:
    """Without the empty cells that a spreadsheet pads a row with."""
    return next((i + 1 for i in reversed(range(len(cells))) if cells[i]), 0)


def _has_data(row: Row) -> bool:
    return any(kind_of(cell) in _DATA for cell in row.cells)


def _body(rows: list[Row]) -> list[Row]:
    """Rows that are surely neither title nor header."""
    data = [row for row in rows if _has_data(row)] or rows
    return data[len(data) // 4 + 1 :] or data


def _width(rows: list[Row]) -> int:
    return Counter(filled_length(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def _delimiter_evidence(rows: list[Row]) -> tuple[bool, bool]:
    """Whether the delimiter gives rows of numbers, and whether a header fits those rows."""
    last = rows[-_ROWS_FOR_DELIMITER:]
    split = [row for row in last if len(row.cells) > 1 and row.cells[0][-1:] not in (",", ";")]
    if 2 * sum(map(_has_data, split)) < len(last) or not split:
        return False, False
    width = _width(split)
    fitting = (
        row for row in rows[:_ROWS_FOR_DELIMITER] if 0 <= width - filled_length(row.cells) <= 1
    )
    return True, any(len(row.cells) > 1 and any(map(is_label, row.cells)) for row in fitting)


def _delimiter(file: TextFile) -> str:
    samples = {delimiter: first_rows(file, delimiter) for delimiter in DELIMITERS}
    evidence = {delimiter: _delimiter_evidence(rows) for delimiter, rows in samples.items()}
    # Spaces also pad cells and part words, so they are the last resort.
    best = max(DELIMITERS[:-1], key=evidence.__getitem__)
    has_decimal_commas = any(
        sum(1 for cell in row.cells if DECIMAL_COMMA.fullmatch(cell)) > 1
        for row in samples[" "][-1:]
    )
    if evidence[best][0] and not (best == "," and has_decimal_commas):
        return best
    if evidence[" "][0]:
        return " "
    return max(",;\t", key=lambda mark: sum(len(row.cells) > 1 for row in samples[mark]))


def _kinds(rows: list[Row], width: int) -> list[Kind]:
    """A few words do not make a column text: they must be errors in it."""
    kinds = []
    for column in range(width):
        cells = [row.cells[column] for row in rows if column < len(row.cells)]
        counts = Counter(map(kind_of, cells))
        kind = max(_DATA, key=counts.__getitem__)
        if counts[Kind.TEXT] > max(counts[kind] / 3, min(counts[kind], 1)):
            kind = Kind.TEXT
        kinds.append(kind if counts[kind] else Kind.EMPTY)
    return kinds


def _comes_again(row: Row, column: int, body: list[Row]) -> bool:
    others = (other.cells for other in body if other.cells != row.cells)
    return any(cells[column : column + 1] == [row.cells[column]] for cells in others)


def _names_a_label(row: Row, body: list[Row]) -> bool:
    """`class` or `y` can also be a label, but then it comes again."""
    return any(
        is_label(cell.lstrip("# ")) and not _comes_again(row, column, body)
        for column, cell in enumerate(row.cells)
    )


def _shares_a_label(row: Row, body: list[Row], kinds: list[Kind]) -> bool:
    """Then it is a row of data, even if all its numbers are missing or spoilt."""
    return len(row.cells) >= len(kinds) and any(
        kind == Kind.TEXT and row.cells[column] and _comes_again(row, column, body)
        for column, kind in enumerate(kinds)
    )


def _is_header(row: Row, body: list[Row], kinds: list[Kind]) -> bool:
    filled = sum(map(bool, row.cells))
    is_named = _names_a_label(row, body)
    if filled < min(2, len(kinds)) or (2 * filled <= len(kinds) and not is_named):
        return False
    own_kinds = list(map(kind_of, row.cells))
    numbers = [cell for cell, kind in zip(row.cells, own_kinds, strict=True) if kind in _DATA]
    pairs = zip(own_kinds, kinds, strict=False)
    has_word_over_data = any(own == Kind.TEXT and kind in _DATA for own, kind in pairs)
    if not numbers:
        return is_named or has_word_over_data
    # pandas calls unnamed columns 0, 1, 2, ...
    is_run = any(numbers == [str(start + i) for i in range(len(numbers))] for start in (0, 1))
    if not (is_run or is_named):
        return False
    if is_run and (is_named or has_word_over_data or len(numbers) > _LONGEST_CHANCE_RUN):
        return True
    if all(map(str.isdecimal, numbers)) and (is_named or not row.cells[0]):
        return True
    if len(numbers) == len(row.cells) > 2 and _has_fractions(body):
        return True
    raise InputError(
        f"line {row.line} could be a header or a row of data; say which with "
        f"{keyword('header', True)} or {keyword('header', False)}"
    )


def _has_fractions(rows: list[Row]) -> bool:
    return all(any(re.search(r"[.,]\d", cell) for cell in row.cells) for row in rows)


def _is_data(row: Row, width: int) -> bool:
    """Full enough of numbers that a header below it would not make it a title."""
    kinds = list(map(kind_of, row.cells))
    return Kind.LIST in kinds or 2 * kinds.count(Kind.NUMBER) >= max(width - 1, 2)


def _find_header(rows: list[Row], body: list[Row], kinds: list[Kind]) -> int | None:
    """The first that fits the rows and names a label; failing that, the last above the data."""
    header, fits = None, False
    for index, row in enumerate(rows):
        if fits and _has_data(row):
            break
        if _shares_a_label(row, body, kinds) and not _names_a_label(row, body):
            break
        if _is_header(row, body, kinds):
            header, fits = index, filled_length(row.cells) >= len(kinds) - 1
            if fits and _names_a_label(row, body):
                break
        elif _is_data(row, len(kinds)) or row is body[0]:
            break
    return header


def _names(header: Row, sample: list[Row], width: int) -> list[str]:
    names = list(header.cells)
    if names[0].startswith("# "):  # numpy.savetxt makes its header a comment.
        names[0] = names[0][2:].strip()
    elif names[0] == "#" and filled_length(names) == width + 1:
        del names[0]
    firsts = [row.cells[0] for row in sample]
    is_index = len(set(firsts)) == len(firsts) and not any(
        re.search(r"\d[.,]\d", c) for c in firsts
    )
    if len(names) == width - 1 and is_index:  # R gives its row names no cell in the header.
        names.insert(0, "")
    if len(names) < width:
        raise InputError(
            f"the header on line {header.line} has {len(names):,} cells, but the rows have "
            f"{width:,}; if it is a title, pass {keyword('skip_lines', header.line)}"
        )
    return names[: max(width, filled_length(names))]


def find_layout(file: TextFile, choices: Choices) -> Layout:
    delimiter = choices.delimiter or _delimiter(file)
    rows = first_rows(file, delimiter)
    if not any(map(_has_data, rows)):
        count = sum(1 for _ in file.rows(delimiter))  # Raises what the sample passed over.
        raise InputError(
            "the file is empty"
            if not count
            else "the file is text, but no rows of numbers follow its first, "
            f"{quote(delimiter.join(rows[0].cells))}"
        )
    body = _body(rows)
    width = _width(body)
    kinds = _kinds(body, width)
    if choices.header is None:
        index = _find_header(rows, body, kinds)
    else:
        index = 0 if choices.header else None

    if index is None:
        is_data = (_has_data(row) or _shares_a_label(row, body, kinds) for row in rows)
        start = 0 if choices.header is False else list(is_data).index(True)
        if start:
            choices.guesses.append(
                f"the text above line {rows[start].line} is read as a title; "
                f"{keyword('skip_lines')} settles it"
            )
        return Layout(delimiter, None, [""] * width, _kinds(rows[start:], width), rows[start:])
    header, sample = rows[index], rows[index + 1 :]
    if not sample:
        sum(1 for _ in file.rows(delimiter))
        raise InputError("the table has a header and no rows")
    names = _names(header, sample, width)
    return Layout(delimiter, header, names, _kinds(sample, len(names)), sample)
