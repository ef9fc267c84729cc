"""Reads a table of texts for an encoder, with their labels if it needs any."""

import os
from typing import TYPE_CHECKING

from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.formats import Content, opened
from wfsl_ext.data.readers.inputs import Inputs
from wfsl_ext.data.readers.labelled import with_label_file, with_labels
from wfsl_ext.data.readers.names import NEEDED_TABLE, is_table, quote_all
from wfsl_ext.data.readers.stored import UNNAMED
from wfsl_ext.errors import InputError

if TYPE_CHECKING:
    from wfsl_ext.data.readers.tables.table import Table


def text_table(path: str, content: Content) -> "Table":
    if not callable(content):
        found = "one array" if UNNAMED in content else f"the keys {quote_all(content)}"
        raise InputError(f"holds {found} (an array of embeddings needs no encoder). {NEEDED_TABLE}")
    name = os.path.basename(path).removesuffix(".gz")
    return content("lines" if "." in name and not is_table(name) else "texts")


def texts_in(table: "Table") -> Inputs[list[str]]:
    from wfsl_ext.data.readers.tables.roles import read_text_table

    choices, options = table.choices, ["embeddings_key", "embedding_columns", "keys_as_classes"]
    options += ["decimal", "class_range"] + ["labels_key"] * (not choices.label_file)
    choices.refuse(*options, because="the file is read as texts")
    found = read_text_table(table)
    return with_labels(found, choices) if choices.labelled else found


def column_names(path: str, choices: Choices) -> list[str]:
    with opened(path, choices) as (content, _):
        return text_table(path, content).names


def read_texts(path: str, choices: Choices) -> Inputs[list[str]]:
    with opened(path, with_label_file(choices)) as (content, _):
        return texts_in(text_table(path, content))
