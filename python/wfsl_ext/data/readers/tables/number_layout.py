"""Finds the delimiter and the header of a table of embeddings, by where its numbers are."""

import re
from collections import Counter

from wfsl_ext._core.spelling import keyword
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.names import is_label, quote
from wfsl_ext.data.readers.tables.cells import DATA, DECIMAL_COMMA, Kind, column_kind, kind_of
from wfsl_ext.data.readers.tables.grids import DELIMITERS, Grid, Layout, Row, filled_length
from wfsl_ext.errors import InputError

_ROWS_FOR_DELIMITER = 12
_LONGEST_CHANCE_RUN = 7  # More cells than this do not read 0, 1, 2, ... by accident.


def _has_data(row: Row) -> bool:
    return any(kind_of(cell) in DATA for cell in row.cells)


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


def _delimiter(grid: Grid) -> str:
    samples = {delimiter: grid.sample(delimiter) for delimiter in DELIMITERS}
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
    columns = ((row.cells[i] for row in rows if i < len(row.cells)) for i in range(width))
    return list(map(column_kind, columns))


def _names_a_label(row: Row, body: list[Row]) -> bool:
    """`class` or `y` can also be a label, but then it comes again."""
    return any(
        is_label(cell.lstrip("# ")) and not row.comes_again(column, body)
        for column, cell in enumerate(row.cells)
    )


def _shares_a_label(row: Row, body: list[Row], kinds: list[Kind]) -> bool:
    """Then it is a row of data, even if all its numbers are missing or spoilt."""
    return len(row.cells) >= len(kinds) and any(
        kind == Kind.TEXT and row.comes_again(column, body) for column, kind in enumerate(kinds)
    )


def _is_header(row: Row, body: list[Row], kinds: list[Kind]) -> bool:
    filled = sum(map(bool, row.cells))
    is_named = _names_a_label(row, body)
    if filled < min(2, len(kinds)) or (2 * filled <= len(kinds) and not is_named):
        return False
    own_kinds = list(map(kind_of, row.cells))
    numbers = [cell for cell, kind in zip(row.cells, own_kinds, strict=True) if kind in DATA]
    pairs = zip(own_kinds, kinds, strict=False)
    has_word_over_data = any(own == Kind.TEXT and kind in DATA for own, kind in pairs)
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


def number_layout(grid: Grid, choices: Choices) -> Layout:
    delimiter = choices.delimiter or _delimiter(grid)
    rows = grid.sample(delimiter)
    if not rows:
        return Layout(delimiter, None, [], [])
    if not any(map(_has_data, rows)):
        sum(1 for _ in grid.rows(delimiter))  # Raises what the sample passed over.
        line = quote(delimiter.join(rows[0].cells))
        raise InputError(f"the file is text, but no rows of numbers follow its first, {line}")
    body = _body(rows)
    width = _width(body)
    kinds = _kinds(body, width)
    # Numbers for names can leave a header in doubt, but not once an option names one of its cells.
    named, first = str(choices.label_column or 1), rows[0].cells
    is_named = not named.isdecimal() and named in first and filled_length(first) == width
    if choices.header is None and (choices.label_file or not is_named):
        index = _find_header(rows, body, kinds)
    else:
        index = None if choices.header is False else 0

    if index is None:
        is_data = (_has_data(row) or _shares_a_label(row, body, kinds) for row in rows)
        start = 0 if choices.header is False else list(is_data).index(True)
        grid.note_title(rows[0], rows[start])
        return Layout(delimiter, None, [""] * width, rows[start:], _kinds(rows[start:], width))
    header, sample = rows[index], rows[index + 1 :]
    names = _names(header, sample, width) if sample else header.cells
    return Layout(delimiter, header, names, sample, _kinds(sample, len(names)))
