"""The table that describes each class in words."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from wfsl_ext.data.readers.labels import from_cells, merged
from wfsl_ext.data.readers.names import is_description, is_identifier, is_label, plain, quote
from wfsl_ext.errors import InputError

if TYPE_CHECKING:
    from wfsl_ext.data.readers.tables.table import Table


def _columns(table: Table) -> tuple[int, int]:
    """Those of the labels and of the descriptions. A `name` is whichever is lacking."""
    free = [column for column in range(len(table.names)) if column not in table.indexes]
    names = [column for column in free if plain(table.names[column]) == "name"]
    labels = [column for column in free if is_label(table.names[column])] or names
    texts = [column for column in free if is_description(table.names[column])]
    texts = texts or [column for column in names if column not in labels]
    if len(labels) == len(texts) == 1:
        return labels[0], texts[0]
    if len(free) > 2:
        free = [column for column in free if not is_identifier(table.names[column])]
    if len(free) != 2:
        raise InputError(
            f"has the columns {table.quoted(range(len(table.names)))}, but needs one called "
            "'label' and one called 'description'"
        )
    label, text = sorted(free, key=lambda c: sum(len(str(cell)) for cell in table.cells(c)))
    return (text, label) if label in texts or labels == [text] else (label, text)


def names_in(table: Table) -> tuple[NDArray[Any], list[str]]:
    choices = table.choices
    is_named = any(is_label(name) or plain(name) == "name" for name in table.names)
    if len(table.arrow) == 1 and table.has_header and not is_named:  # A JSON object, by label.
        labels = from_cells(table.names, "key {}".format, choices)
        texts = [table.texts(column)[0] for column in range(len(labels))]
    else:
        label, text = _columns(table)
        first, *others = (len(description.split()) for description in table.texts(text))
        if not table.has_header and first == 1 < min(others, default=0):
            table = table.without([True] + [False] * len(others), "the first looks like a header")
        labels, texts = table.labels(label), table.texts(text)
    repeated, count = Counter(merged(labels, choices).tolist()).most_common(1)[0]
    if count > 1:
        raise InputError(f"has {count} rows for the label {quote(repeated)}, and needs one")
    return labels, texts
