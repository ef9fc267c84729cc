"""Shows a report in a terminal. Every string goes in as `Text`, so that none is read as markup."""

from collections.abc import Iterable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from wfsl_ext.report.build import Report
from wfsl_ext.report.sections import Section, sections, title


def _table(section: Section) -> Table:
    table = Table(box=None, show_header=bool(section.header), pad_edge=False, header_style="")
    for column, name in enumerate(section.header or [""] * len(section.rows[0])):
        is_number = section.layout == "numbers" and column >= section.label_columns
        table.add_column(
            name,
            justify="right" if is_number else "left",
            overflow="ellipsis" if is_number else "fold",
            # In a table with no header, only the sentence that ends each row wraps.
            no_wrap=not section.header and column < len(section.rows[0]) - 1,
            style="bold" if section.layout == "verdict" and column == 0 else "",
        )
    for row in section.rows:
        table.add_row(*map(Text, row))
    return table


def show(report: Report, console: Console) -> None:
    console.print(Text(title(report)), style="bold")
    show_sections(sections(report), console)


def show_sections(parts: Iterable[Section], console: Console) -> None:
    for section in parts:
        if section.plot:
            continue
        console.print()
        if section.title:
            console.print(Text.assemble((section.title, "bold"), f": {section.meaning}."))
        if section.notes:
            console.print(Text("\n".join(section.notes)))
        if section.rows:
            console.print(_table(section))
