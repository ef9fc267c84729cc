"""However a spreadsheet splits our CSV, none of its cells is a formula."""

import csv
import io
import json
import re

from hypothesis import example, given
from hypothesis import strategies as st

from wfsl_ext._core.csv_lines import csv_line, is_guarded, unguarded

TEXTS = st.text(";\t\n,\"' =-@a1", max_size=8)


def cells(text, delimiter=","):
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    return [cell for row in rows for cell in row]


@given(TEXTS, TEXTS, TEXTS)
@example("1", "a;=1+1;b", "a;=1+1;b")
@example("1", 'a;"=1";b', "")
@example("1", "a\r=1", "a\n=1")
@example("-1", "5+A1;", "")
def test_no_cell_is_a_formula(first, second, label):
    line = csv_line([first, second, [label]])
    for delimiter in ",;\t":
        for cell in cells(line, delimiter):
            is_number = re.match(r"-1+(,|$)", cell) and not set(line) & set(";\t")
            is_own_number = delimiter == "," and re.fullmatch("-1+", cell)
            assert is_number or is_own_number or not cell.lstrip().startswith(("=", "-", "@"))


@given(TEXTS.filter(str.strip))  # A blank text is never suggested.
@example("'=a;=b;'=c")
@example(" '\t=a")
def test_a_text_and_a_set_can_be_read_back(text):
    _, cell, members = cells(csv_line([0, text, [text]]))
    assert json.loads(members) == [text]
    if is_guarded(text):
        assert unguarded(cell.strip()).strip() == text.strip()
    else:
        assert cell == text
