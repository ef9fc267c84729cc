"""Reads a table of texts for an encoder, with their labels if it needs any."""

import contextlib
from dataclasses import replace

from wfsl_ext.data.readers.choices import Choices
from wfsl_ext.data.readers.formats import opened
from wfsl_ext.data.readers.inputs import Inputs
from wfsl_ext.data.readers.labelled import read_label_file, wanted_rows, with_labels
from wfsl_ext.errors import InputError


def holds_arrays(path: str, choices: Choices) -> bool:
    """Then it can only be read as embeddings."""
    with opened(path, choices) as content:
        return not callable(content)


def column_names(path: str, choices: Choices) -> list[str]:
    """Nothing if the file is not a sound table."""
    with contextlib.suppress(InputError), opened(path, replace(choices, guesses=[])) as content:
        return content("texts").names if callable(content) else []
    return []


def read_texts(path: str, choices: Choices) -> Inputs[list[str]]:
    from wfsl_ext.data.readers.tables.roles import read_text_table

    for_embeddings = "embeddings_key", "embedding_columns", "decimal", "class_range"
    choices.refuse(*for_embeddings, "keys_as_classes", because="the file is read as texts")
    if not choices.label_file:
        choices.refuse("labels_key", because="the file is read as texts")
    given = read_label_file(choices)
    with opened(path, choices) as content:
        if not callable(content):
            raise InputError("holds arrays and no table of texts, so it needs no encoder")
        is_txt = path.lower().removesuffix(".gz").endswith(".txt")
        found = read_text_table(content("lines" if is_txt else "texts"))
        if not choices.labelled:
            return found
        found = with_labels(found, given or found, choices)
        return found.rows(wanted_rows(found, choices))
