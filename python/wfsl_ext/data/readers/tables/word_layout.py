"""Finds the delimiter and the header of a table of texts or labels, by its columns' names."""

import contextlib
import itertools

from wfsl_ext._core.spelling import keyword
from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.inputs import Wanted
from wfsl_ext.data.readers.labels import is_heading
from wfsl_ext.data.readers.names import (
    is_description,
    is_identifier,
    is_label,
    is_text,
    plain,
    quote,
)
from wfsl_ext.data.readers.tables.grids import (
    DELIMITERS,
    ONE_COLUMN,
    WHOLE_LINES,
    Grid,
    Layout,
    Row,
    filled_length,
)
from wfsl_ext.errors import InputError

_MOST_TITLE_ROWS = 10


def _layout(delimiter: str, rows: list[Row], has_header: bool | None) -> Layout:
    if has_header and rows:
        return Layout(delimiter, rows[0], rows[0].cells, rows[1:])
    return Layout(delimiter, None, [""] * len(rows[0].cells) if rows else [], rows)


def _looks_like_data(row: Row, sample: list[Row]) -> bool:
    """A label may be called `question` too, but then it comes again."""
    return any(row.comes_again(column, sample) for column in range(len(row.cells)))


def _names_a_column(row: Row, named: list[str]) -> bool:
    wanted = {plain(name) for name in named if not name.isdecimal()}
    return any(is_text(cell) or is_label(cell) or plain(cell) in wanted for cell in row.cells)


def _mostly_split_alike(rows: list[Row]) -> bool:
    widths = [len(row.cells) for row in rows]
    return bool(rows) and widths[0] > 1 and 2 * widths.count(widths[0]) > len(widths)


def _is_header(index: int, sample: list[Row], named: list[str]) -> bool:
    """Whether the row names a text or a label, and splits as the rows below it do."""
    rows = sample[index:]
    if not (rows and len(rows[0].cells) > 1 and _names_a_column(rows[0], named)):
        return False
    known = {c for c in rows[0].cells if is_text(c) or is_label(c) or is_identifier(c)}
    # Two such names are no accident, even above rows that are faulty.
    return len(known) > 1 or (_mostly_split_alike(rows) and not _looks_like_data(rows[0], sample))


def _heads_names(index: int, sample: list[Row], named: list[str]) -> bool:
    """In a table of names no label comes again, so only the header's own words can show it."""
    cells = sample[index].cells if index < len(sample) else []
    return sum(is_label(c) or is_description(c) or plain(c) == "name" for c in cells) > 1


def _has_own_header(grid: Grid, delimiter: str, first: Row, label: str) -> bool:
    """Whether the first row heads the labels, which are in any column if `label` is empty."""
    columns = (i for i in range(len(first.cells)) if label in ("", str(i + 1)))
    cells = ([str(row.cells[i : i + 1]) for row in grid.rows(delimiter)] for i in columns)
    if found := any(map(is_heading, cells)):
        grid.choices.guesses.append(
            f"line {first.line} is read as a header, since its label never comes again; "
            f"{keyword('header', True)} or {keyword('header', False)} settles it"
        )
    return found


def text_layout(grid: Grid, choices: Choices, wanted: Wanted) -> Layout:
    named = [str(name) for name in (choices.text_column, choices.label_column) if name is not None]
    is_numbered, has_header = bool(named) and all(map(str.isdecimal, named)), choices.header
    is_txt, is_header = wanted == "lines", _heads_names if wanted == "names" else _is_header
    has_labels = choices.labelled and not choices.label_file
    # Sentences hold commas, so a list of them can split alike by chance.
    is_list = is_txt and not (has_labels or choices.delimiter or choices.text_column)
    named += choices.known_columns
    samples = {mark: grid.sample(mark) for mark in choices.delimiter or DELIMITERS.strip(" ")}
    for index in range(1 if has_header or is_numbered else _MOST_TITLE_ROWS):
        for delimiter, rows in samples.items():
            if has_header is not False and is_header(index, rows, named):
                grid.note_title(rows[0], rows[index])
                return _layout(delimiter, rows[index:], has_header=True)
    for delimiter, rows in samples.items():
        if wanted == "names":  # Its title is no label.
            rows = list(itertools.dropwhile(lambda row: filled_length(row.cells) < 2, rows))
        if _mostly_split_alike(rows) and (delimiter == "\t" or not is_list):
            if has_header is None and is_numbered and has_labels:
                label = str(choices.label_column or "")
                has_header = _has_own_header(grid, delimiter, rows[0], label)
            elif has_header is None and not (is_numbered or wanted == "names"):
                has_header = not _looks_like_data(rows[0], rows)
            grid.note_title(samples[delimiter][0], rows[0])
            return _layout(delimiter, rows, has_header)
    rows = grid.sample(ONE_COLUMN)
    sure = {"text", *map(plain, named)} if has_header is None and not is_txt else ()
    starts = [i for i, row in enumerate(rows[:_MOST_TITLE_ROWS]) if plain(row.cells[0]) in sure]
    if starts and not _names_a_column(rows[0], named):
        grid.note_title(rows[0], rows[starts[0]])
        rows = rows[starts[0] :]
    if rows and has_header is None:
        is_id = not is_txt and is_identifier(rows[0].cells[0])
        has_header = is_id or _names_a_column(rows[0], named)
        if has_header == is_txt:  # A .txt file seldom has one, and a table seldom lacks one.
            choices.guesses.append(
                f"line {rows[0].line}, {quote(rows[0].cells[0])}, is read as a "
                f"{'header' if has_header else 'text'}; {keyword('header', True)} or "
                f"{keyword('header', False)} settles it"
            )
    if is_txt and not (rows and has_header):
        return _layout(WHOLE_LINES, grid.sample(WHOLE_LINES), has_header=False)
    return _layout(ONE_COLUMN, rows, has_header)


def label_layout(grid: Grid, choices: Choices) -> Layout:
    """Lines are split only if all split alike, since a label may hold a comma itself."""
    for delimiter in DELIMITERS if choices.label_column is not None else DELIMITERS.strip(" "):
        with contextlib.suppress(InputError):
            rows = list(grid.rows(delimiter))
            if len({len(row.cells) for row in rows}) == 1 and len(rows[0].cells) > 1:
                break
    else:
        delimiter, rows = ONE_COLUMN, list(grid.rows(ONE_COLUMN))
    first, chosen = rows[0].cells if rows else [""], str(choices.label_column)
    is_numbered = chosen.isdecimal() and 1 <= int(chosen) <= len(first)
    if choices.label_column is not None and not is_numbered:
        return _layout(delimiter, rows, has_header=True)
    columns = [int(chosen) - 1] if is_numbered else range(len(first))
    named = (i for i in columns if is_label(first[i]))
    is_named = any(all(row.cells[i : i + 1] != [first[i]] for row in rows[1:]) for i in named)
    has_header = is_named or not first[0]  # pandas gives its index no name.
    layout = _layout(delimiter, rows, has_header)
    return layout._replace(names=[""] * len(first)) if is_numbered else layout
